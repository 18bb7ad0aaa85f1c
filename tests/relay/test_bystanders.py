"""Work that grows with a body lets the event loop go on."""

import asyncio
import json
import threading
import time

from proxy.relay.offload import offload
from proxy.simulator import Raw
from proxy.translation.upstream_request import UpstreamRequest
from proxy.translation.variants import RequestVariants
from tests.support.formats import CHAT
from tests.support.rig import FROM_A

UNDER_4_MIB = 4_000_000


async def test_a_request_of_some_megabytes_is_translated_off_the_loop(start, threads):
    seen = threads(RequestVariants, "takes")
    proxy = await start(provider_a={"api": "messages"})
    assert (await proxy.ask(CHAT, "x" * UNDER_4_MIB)).text == FROM_A
    assert seen[0] is not threading.main_thread()  # Later calls find it done.


async def test_a_long_embeddings_reply_is_read_off_the_loop(start, a, threads):
    seen = threads(UpstreamRequest, "whole")
    reply = {"data": [{"embedding": [0.125] * 1000}] * 600, "usage": {"prompt_tokens": 7}}
    a.script(Raw([json.dumps(reply).encode()], headers={"content-type": "application/json"}))
    proxy = await start()
    async with proxy.http.post(f"{proxy.url}/v1/embeddings", json={"model": "m"}) as response:
        assert await response.json() == reply
    assert (await proxy.turn())["usage"]["input"] == 7
    assert seen and threading.main_thread() not in seen


async def test_a_burst_of_middling_work_takes_turns_with_the_loop():
    order = []

    def work():
        until = time.thread_time() + 0.005
        while time.thread_time() < until:
            pass
        order.append("work")
        asyncio.get_running_loop().call_soon(order.append, "loop")

    await asyncio.gather(*(offload(500_000, work) for _ in range(4)))
    assert order == ["work", "loop"] * 4
