"""The HTTP client, against servers that say exactly these bytes."""

import asyncio
import base64
import gzip
import os
import re
import socket
import ssl
import zlib
from contextlib import asynccontextmanager, suppress
from functools import partial

import brotli
import pytest
import trustme
import uvloop
from yarl import URL

from proxy.server.compression import zstd
from proxy.transport import faults, pool
from proxy.transport.connection import Sending
from proxy.transport.egress import Egress
from proxy.transport.pool import HttpClient
from tests.support.hops import listening

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"content-length: 5\r\n\r\nhello"
CHUNKED = OK + b"transfer-encoding: chunked\r\n\r\n"
MIB = 2**20
COMPRESS = {
    b"gzip": gzip.compress,
    b"deflate": zlib.compress,
    b"br": partial(brotli.compress, quality=2),
    b"zstd": zstd.compress,
}
ON_EACH_LOOP = pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])


@pytest.fixture(params=["http", "https"])
def tls(request, tmp_path):
    """A server's context and its authority's file, or None."""
    if request.param == "http":
        return None
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context, tmp_path / "ca.pem"


class Server:
    """Gives the next of its replies to each request. After a reply in a list, it hangs up."""

    def __init__(self, replies, tls):
        self.tls = tls
        self.replies, self.heads, self.writers = list(replies), [], []
        self.left = asyncio.Event()
        self.client = HttpClient()

    async def handle(self, reader, writer):
        self.writers.append(writer)
        if self.tls:
            await writer.start_tls(self.tls[0])
        try:
            while True:
                self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
                await reader.readexactly(int(re.search(r"content-length: (\d+)", head)[1]))
                if isinstance(reply := self.replies.pop(0), list):
                    writer.writelines(reply)
                    writer.close()
                    return await writer.wait_closed()
                writer.write(reply)
        finally:
            self.left.set()

    def post(self, headers=None, body=b"{}", sending=None):
        return self.client.send(self.url, headers or {}, body, self.egress, sending or Sending())

    async def answer(self):
        return await read_all(await self.post())


@asynccontextmanager
async def serving(*replies, handle=None, tls=None):
    server, unhandled = Server(replies, tls), []
    asyncio.get_running_loop().set_exception_handler(lambda _, said: unhandled.append(said))
    async with asyncio.timeout(30), listening(handle or server.handle) as url:
        server.url = URL(url).with_scheme("https" if tls else "http")
        server.egress = Egress(server.url, ca_file=tls and tls[1])
        try:
            yield server
        finally:
            await server.client.close()
    assert unhandled == []


async def read_all(response, into=None):
    body = bytearray() if into is None else into
    while piece := await response.read():
        body += piece
    response.close()
    return body


async def read_head(reader, writer, tls):
    if tls:
        await writer.start_tls(tls[0])
    await reader.readuntil(b"\r\n\r\n")


async def until_held_back(response):
    while response._body._size <= 256 * 1024:  # noqa: ASYNC110
        await asyncio.sleep(0)


def encoded(encoding, data):
    return OK + b"content-encoding: %b\r\ncontent-length: %d\r\n\r\n%b" % (
        encoding,
        len(data),
        data,
    )


ANSWERS = {  # Each with the connections that two of it take.
    "a length": (HELLO, 1),
    "chunks": (CHUNKED + b"2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\n\r\n", 1),
    "a trailer": (CHUNKED + b"5\r\nhello\r\n0\r\ncontent-encoding: gzip\r\n\r\n", 1),
    "interim replies": (
        b"HTTP/1.1 100 \r\n\r\nHTTP/1.1 103 \r\ncontent-encoding: br\r\n\r\n" + HELLO,
        1,
    ),
    "bare line feeds": (b"HTTP/1.1 200 OK\nx-empty:\ncontent-length: 5\n\nhello", 1),
    "a space after a size": (CHUNKED + b"5 \r\nhello\r\n0\r\n\r\n", 1),
    "until it hangs up": ([OK + b"\r\nhello"], 2),
    "asked to close": (OK + b"connection: close\r\ncontent-length: 5\r\n\r\nhello", 2),
    "HTTP/1.0": (HELLO.replace(b"1.1", b"1.0"), 2),
    "a second reply": (HELLO + HELLO.replace(b"hello", b"wrong"), 2),
    "the start of a second": (HELLO + b"HT", 2),
    "gzip": (encoded(b"GZip", gzip.compress(b"hel") + gzip.compress(b"lo")), 1),
    "deflate": (encoded(b"deflate", zlib.compress(b"hello")), 1),
    "bare deflate": (encoded(b"deflate", zlib.compress(b"hello", wbits=-15)), 1),
}


@pytest.mark.parametrize("case", ANSWERS)
async def test_a_reply_is_read_whole_and_its_connection_kept_if_it_is_fit(case, tls):
    reply, connections = ANSWERS[case]
    async with serving(reply, reply, tls=tls) as server:
        assert [await server.answer(), await server.answer()] == [b"hello"] * 2
    assert (len(server.heads), len(server.writers)) == (2, connections)


async def test_a_reply_that_has_no_body_ends_with_its_head():
    async with serving(b"HTTP/1.1 204 No Content\r\n\r\n", HELLO) as server:
        assert [await server.answer(), await server.answer()] == [b"", b"hello"]


BROKE, UNREADABLE = "the connection broke", "the reply is not readable HTTP"
FAULTS = {  # Each with what is read before it.
    "no reply": ([], b"", BROKE),
    "half a head": ([OK], b"", BROKE),
    "only an interim reply": ([b"HTTP/1.1 100 Continue\r\n\r\n"], b"", BROKE),
    "a short body": ([HELLO[:-2]], b"hel", BROKE),
    "no last chunk": ([CHUNKED + b"2\r\nhe\r\n"], b"he", BROKE),
    "a bad chunk": (CHUNKED + b"2\r\nhe\r\nzz\r\n", b"he", UNREADABLE),
    "another protocol": (b"SSH-2.0-OpenSSH\r\n", b"", UNREADABLE),
    "an upgrade": (
        b"HTTP/1.1 101 \r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n",
        b"",
        UNREADABLE,
    ),
    "two lengths": (OK + b"content-length: 1\r\ncontent-length: 2\r\n\r\nhe", b"", UNREADABLE),
    "an endless header": (OK + b"x: " + b"x" * MIB, b"", UNREADABLE),
    "a length and chunks": (CHUNKED[:-2] + b"content-length: 5\r\n\r\n0\r\n\r\n", b"", UNREADABLE),
    "too many headers": (
        OK + b"".join(b"%d: x\r\n" % it for it in range(200)) + b"\r\n",
        b"",
        UNREADABLE,
    ),
    "an endless trailer": (CHUNKED + b"2\r\nhe\r\n0\r\nx: " + b"x" * MIB, b"he", UNREADABLE),
    "short deflate": (
        encoded(b"deflate", zlib.compress(b"he")[:-4]),
        b"he",
        "the reply cannot be decompressed",
    ),
}


@pytest.mark.parametrize("case", FAULTS)
async def test_a_fault_is_told_after_all_that_came_before_it(case, tls):
    (reply, before, message), body = FAULTS[case], bytearray()
    async with serving(reply, tls=tls) as server:
        with pytest.raises((faults.BrokenConnectionError, faults.DamagedStreamError)) as raised:
            await read_all(await server.post(), body)
    assert (body, faults.describe(raised.value).message) == (before, message)


@pytest.mark.parametrize("size", [2, 2000], ids=["too many chunks", "too many bytes"])
async def test_a_slow_reader_holds_the_provider_back_and_loses_nothing(size, tls):
    count = MIB // (size + 60)
    async with serving(CHUNKED, HELLO, tls=tls) as server:
        response = await server.post()
        server.writers[0].write(b"%x\r\n%b\r\n" % (size, b"x" * size) * count)
        await until_held_back(response)
        assert tls or not response._body._source.transport.is_reading()
        server.writers[0].write(b"1\r\n!\r\n0\r\n\r\n")
        assert await read_all(response) == b"x" * size * count + b"!"
        assert (await server.answer(), len(server.writers)) == (b"hello", 1)


async def test_a_reply_that_ends_unread_leaves_its_connection_listening():
    async with serving(CHUNKED + b"1\r\nx\r\n" * 5000 + b"0\r\n\r\n", HELLO) as server:
        first = await server.post()
        assert (await server.answer(), len(server.writers)) == (b"hello", 1)
        assert not first.at_eof
        assert (await first.read(), first.at_eof) == (b"x" * 5000, True)


@pytest.mark.parametrize("name", COMPRESS)
async def test_a_compressed_reply_that_ends_at_close_is_whole_only_with_its_end(name):
    text = os.urandom(300_000).hex().encode()
    head, data = OK + b"content-encoding: %b\r\n\r\n" % name, COMPRESS[name](text)
    cuts = [1, len(data) // 2, len(data) - 1]
    async with serving([head, data], *([head, data[:it]] for it in cuts)) as server:
        assert await server.answer() == text
        for _ in cuts:
            with pytest.raises(faults.DamagedStreamError):
                await server.answer()


@pytest.mark.parametrize("name", [b"gzip", b"deflate", b"zstd"])
async def test_a_compressed_reply_may_have_many_frames(name):
    texts = [b"one", b"", bytes(MIB), b"two"]
    data = b"".join(map(COMPRESS[name], texts))
    async with serving(encoded(name, data), encoded(name, data[:-1])) as server:
        assert await server.answer() == b"".join(texts)
        with pytest.raises(faults.DamagedStreamError):
            await server.answer()


@pytest.mark.parametrize("name", COMPRESS)
async def test_a_reply_is_decompressed_a_piece_at_a_time(name):
    async with serving(encoded(name, COMPRESS[name](bytes(4 * MIB)))) as server:
        response = await server.post()
        assert 0 < len(first := await response.read()) <= MIB
        assert not response.at_eof
        assert first + await read_all(response) == bytes(4 * MIB)


async def test_closing_a_finished_reply_spares_the_next_on_its_connection():
    async with serving(HELLO, HELLO[:-2]) as server:
        first, second = await server.post(), await server.post()
        first.close()
        server.writers[0].write(b"lo")
        assert await read_all(second) == b"hello"


async def test_a_released_reply_has_a_while_to_end(monkeypatch):
    async with serving(CHUNKED, CHUNKED) as server:
        (response := await server.post()).release()
        response.close()
        server.writers[0].write(b"0\r\n\r\n")
        assert await response.read() == b""
        monkeypatch.setattr("proxy.transport.response.EPILOGUE_SECONDS", 0.01)
        (await server.post()).release()
        await server.left.wait()
    assert len(server.writers) == 1


async def test_an_idle_connection_is_closed_in_time(monkeypatch):
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0.02)
    async with serving(HELLO, HELLO) as server:
        for connections in (1, 2):
            assert await server.answer() == b"hello"
            await server.left.wait()
            server.left.clear()
            assert len(server.writers) == connections


@ON_EACH_LOOP
def test_a_refusal_in_mid_upload_is_heard_and_the_rest_is_not_sent(run, tls):
    async def main():
        received, heard = asyncio.get_running_loop().create_future(), asyncio.Event()

        async def refuse(reader, writer):
            await read_head(reader, writer, tls)
            writer.write(HELLO.replace(b"200", b"413"))
            await heard.wait()
            count = 0
            with suppress(OSError):
                while count < 32 * MIB and (piece := await reader.read(MIB)):
                    count += len(piece)
            received.set_result(count)

        async with serving(handle=refuse, tls=tls) as server:
            response = await server.post(body=bytes(32 * MIB), sending=(sending := Sending()))
            answer = response.status, await read_all(response), sending.sent
            assert answer == (413, b"hello", True)
            heard.set()
            return await received

    assert run(main()) < 32 * MIB


@ON_EACH_LOOP
@pytest.mark.parametrize("taken", [0, 32 * MIB], ids=["in mid-upload", "after it"])
@pytest.mark.parametrize("in_pieces", [False, True], ids=["whole", "in pieces"])
def test_a_cancelled_request_counts_as_sent_only_if_all_of_it_was(run, tls, taken, in_pieces):
    body = (b"{", memoryview(bytes(32 * MIB - 2)), b"}") if in_pieces else bytes(32 * MIB)

    async def main():
        stalled, sending = asyncio.Event(), Sending()

        async def stall(reader, writer):
            await read_head(reader, writer, tls)
            await reader.readexactly(taken)
            stalled.set()
            await asyncio.Event().wait()

        async with serving(handle=stall, tls=tls) as server:
            request = asyncio.create_task(server.post(body=body, sending=sending))
            await stalled.wait()
            request.cancel()
            await asyncio.wait([request])
        return sending.sent

    assert run(main()) == bool(taken)


async def test_a_refusal_that_comes_before_the_request_is_heard():
    async def refuse(reader, writer):
        writer.write(HELLO.replace(b"200", b"503"))
        await reader.read()

    async with serving(handle=refuse) as server:
        assert (await server.post()).status == 503


@pytest.mark.parametrize("headers", [{"x": "a\r\ny: b"}, {"x\n": "a"}, {"x": "\0"}])
async def test_a_header_with_a_control_character_is_never_sent(headers):
    async with serving() as server:
        with pytest.raises(ValueError, match="control character"):
            await server.post(headers)
        await server.left.wait()
    assert server.heads == []


async def test_a_header_replaces_a_default():
    async with serving(HELLO) as server:
        await server.post({"host": "inner", "accept": "a\tb é"})
    fields = server.heads[0].lower().splitlines()
    named = [it for it in fields if it.startswith(("host:", "accept:"))]
    assert named == ["host: inner", "accept: a\tb é"]


async def test_a_plain_proxy_gets_the_whole_url_and_each_password_every_time():
    async with serving(HELLO, HELLO) as server:
        proxy = server.url.with_user("me").with_password("p@ss")
        server.url = URL("http://you:pw@provider.invalid/v1?a=b")
        server.egress = Egress(server.url, str(proxy))
        assert [await server.answer(), await server.answer()] == [b"hello"] * 2
    assert server.heads[0] == server.heads[1]
    first, *fields = server.heads[0].splitlines()
    assert first == "POST http://provider.invalid/v1?a=b HTTP/1.1"
    assert f"proxy-authorization: Basic {base64.b64encode(b'me:p@ss').decode()}" in fields
    assert f"authorization: Basic {base64.b64encode(b'you:pw').decode()}" in fields


@pytest.mark.parametrize("head", [OK + b"\r\n", OK + b"content-length: %d\r\n\r\n" % MIB])
async def test_a_slow_reader_gets_all_that_came_before_a_hang_up(head, tls):
    async with serving([head, bytes(MIB)], tls=tls) as server:
        response, body = await server.post(body=bytes(MIB)), b""
        while piece := await response.read():
            body += piece
            for _ in range(50):
                await asyncio.sleep(0)
    assert body == bytes(MIB)


@ON_EACH_LOOP
def test_a_hang_up_with_no_farewell_takes_nothing_from_a_reader_that_lags(run, tls):
    size = 256 * 1024 + 1

    async def main():
        async with serving(CHUNKED + b"%x\r\n" % (size + 3) + bytes(size), tls=tls) as server:
            await until_held_back(response := await server.post())
            (writer,) = server.writers
            for step in (partial(writer.write, b"end\r\n0\r\n\r\n"), partial(shut_down, writer)):
                step()
                for _ in range(50):
                    await asyncio.sleep(0)
            return await read_all(response)

    def shut_down(writer):
        with socket.socket(fileno=os.dup(writer.get_extra_info("socket").fileno())) as raw:
            raw.shutdown(socket.SHUT_WR)

    assert run(main()) == bytes(size) + b"end"


async def test_closing_a_reply_drops_its_connection(tls):
    async with serving(CHUNKED, tls=tls) as server:
        (response := await server.post()).close()
        await server.left.wait()
        with pytest.raises(faults.BrokenConnectionError):
            await response.read()


@asynccontextmanager
async def pumping(take, tls):
    """A pump that has nothing to read yet, its reply, and a way to send that a chunk."""

    async def arrive(data):
        server.writers[0].write(b"%x\r\n%b\r\n" % (len(data), data))
        for _ in range(50):
            await asyncio.sleep(0)

    async with serving(CHUNKED, tls=tls) as server:
        response = await server.post()
        pump = asyncio.create_task(response.pump(take))
        await asyncio.sleep(0)
        yield pump, response, arrive
        response.close()


async def test_a_pump_leaves_what_follows_its_stop_to_the_next_read(tls):
    taken = []

    def take(chunk):
        taken.append(chunk)
        return not chunk.endswith(b".")

    async with pumping(take, tls) as (pump, response, arrive):
        for data in (words := [b"one", bytes(40_000), b"two", b"."]):
            await arrive(data)
        await pump
        await arrive(b"rest")
        assert (b"".join(taken), await response.read()) == (b"".join(words), b"rest")


async def test_a_pump_raises_its_takers_error_and_blames_no_connection(tls):
    async with pumping(int, tls) as (pump, response, arrive):
        await arrive(b"no number")
        with pytest.raises(ValueError, match="no number"):
            await pump
        await arrive(b"rest")
        assert await response.read() == b"rest"


async def test_a_cancelled_pump_takes_nothing_before_its_task_has_run():
    taken = []
    async with pumping(taken.append, None) as (pump, response, _):
        pump.cancel()
        response._body._source.data_received(b"4\r\nlate\r\n")
        await asyncio.wait([pump])
        assert (taken, await response.read()) == ([], b"late")
