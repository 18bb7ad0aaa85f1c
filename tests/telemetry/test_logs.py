import asyncio
import logging
import socket
import ssl
from contextlib import suppress

import pytest
import trustme
import uvloop
from structlog.testing import capture_logs

from proxy.telemetry import logs


@pytest.fixture
def logged(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [*logging.root.handlers, logs._LibraryLogs()])
    with capture_logs() as lines:
        yield lines


async def cancel_as_the_handshake_ends():
    authority, ours = trustme.CA(), ssl.create_default_context()
    theirs = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(theirs)
    authority.configure_trust(ours)
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        with listener.accept()[0] as far:
            connecting = asyncio.create_task(
                asyncio.open_connection(sock=near, ssl=ours, server_hostname="localhost")
            )
            for _ in range(2):
                await asyncio.sleep(0)
            far.settimeout(10)
            incoming.write(far.recv(65536))
            with suppress(ssl.SSLWantReadError):
                theirs.wrap_bio(incoming, outgoing, server_side=True).do_handshake()
            far.sendall(outgoing.read())
            connecting.cancel()
            await asyncio.wait([connecting])


def test_a_cancel_in_a_tls_handshake_is_no_fault_to_warn_of(logged, caplog):
    uvloop.run(cancel_as_the_handshake_ends())
    assert "Fatal error on SSL protocol" in caplog.text
    assert logged == []


def test_a_librarys_other_warnings_are_logged(logged):
    logging.getLogger("asyncio").error("It broke.", exc_info=RuntimeError("the handler is closed"))
    assert [(it["event"], it["message"]) for it in logged] == [("library", "It broke.")]
