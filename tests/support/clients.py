"""Two clients, red and blue, and targets on which a token costs a dollar."""

from tests.support.formats import CHAT

PRICE = {"price": {"input": 1_000_000, "output": 1_000_000}}


def with_clients(**red):
    clients = {"red": {"key": "key-red", **red}, "blue": {"key": "key-blue", **red}}
    return {"clients": clients, "target_a": PRICE, "target_b": PRICE}


def key(client="red"):
    return {"authorization": f"Bearer key-{client}"}


async def status(proxy, client="red", **options):
    async with proxy.post(CHAT, headers=key(client), **options) as response:
        await response.read()
        return response.status
