import asyncio

import pytest
from yarl import URL

from proxy.transport.egress import Egress
from proxy.transport.pool import HttpClient, Sending


@pytest.mark.parametrize("size", [20, 2000], ids=["too many chunks", "too many bytes"])
async def test_what_arrives_while_reading_is_paused_is_all_read(size):
    piece = b"%x\r\n%b\r\n" % (size, b"x" * size)
    asked = asyncio.get_running_loop().create_future()

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
        asked.set_result(writer)

    client = HttpClient()
    async with asyncio.timeout(20), await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = URL(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        response = await client.send(url, {}, None, Egress(url), Sending())
        provider, sent, received = await asked, 0, 0
        try:
            # One chunk to a read, so that the pause falls at the end of both.
            while response._raw.connection.transport.is_reading():
                provider.write(piece)
                sent += size
                while response._raw.content.total_bytes < sent:  # noqa: ASYNC110
                    await asyncio.sleep(0)
            provider.write(piece * 10 + b"0\r\n\r\n")
            while data := await response.read():
                received += len(data)
        finally:
            provider.close()
            await client.close()

    assert received == sent + 10 * size
