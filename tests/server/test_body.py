import tracemalloc

from aiohttp import web

from proxy.relay.memory import MemoryLimit, MemoryReservation
from proxy.server.body import read_body

PIECE, PIECES = b"x" * 100_000, 200
SIZE = len(PIECE) * PIECES


async def test_a_body_is_in_memory_once_while_it_is_read(aiohttp_client):
    async def measure(http):
        tracemalloc.start()
        try:
            body = await read_body(http, SIZE, MemoryReservation(MemoryLimit(SIZE)))
            return web.json_response([len(body), tracemalloc.get_traced_memory()[1]])
        finally:
            tracemalloc.stop()

    async def upload():
        for _ in range(PIECES):
            yield PIECE

    app = web.Application()
    app.router.add_post("/", measure)
    client = await aiohttp_client(app)
    size, peak = await (await client.post("/", data=upload())).json()

    assert size == SIZE
    assert peak < 1.5 * SIZE
