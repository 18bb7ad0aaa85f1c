"""Work that grows with a body lets the event loop go on."""

import asyncio
import json
import threading
import time

import pytest

from proxy.relay.heavy import aside_if_huge
from proxy.simulator import Raw
from proxy.translation.crossing import Crossing
from proxy.translation.legs import Leg
from tests.support.formats import CHAT
from tests.support.rig import FROM_A

UNDER_4_MIB = 4_000_000


@pytest.fixture
def threads_of(monkeypatch):
    def watch(owner, name):
        threads, method = [], getattr(owner, name)

        def noted(*arguments, **options):
            threads.append(threading.current_thread())
            return method(*arguments, **options)

        monkeypatch.setattr(owner, name, noted)
        return threads

    return watch


async def test_a_request_of_some_megabytes_is_translated_off_the_loop(start, threads_of):
    threads = threads_of(Crossing, "takes")
    proxy = await start(provider_a={"api": "messages"})
    assert (await proxy.ask(CHAT, "x" * UNDER_4_MIB)).text == FROM_A
    assert threads[0] is not threading.main_thread()  # Later calls find it done.


async def test_a_long_embeddings_reply_is_read_off_the_loop(start, a, threads_of):
    threads = threads_of(Leg, "whole")
    reply = {"data": [{"embedding": [0.125] * 1000}] * 600, "usage": {"prompt_tokens": 7}}
    a.script(Raw([json.dumps(reply).encode()], headers={"content-type": "application/json"}))
    proxy = await start()
    async with proxy.http.post(f"{proxy.url}/v1/embeddings", json={"model": "m"}) as response:
        assert await response.json() == reply
    assert (await proxy.turn())["usage"]["input"] == 7
    assert threads and threading.main_thread() not in threads


async def test_a_burst_of_middling_work_takes_turns_with_the_loop():
    order = []

    def work():
        time.sleep(0.005)
        order.append("work")
        asyncio.get_running_loop().call_soon(order.append, "loop")

    await asyncio.gather(*(aside_if_huge(500_000, work) for _ in range(4)))
    assert order == ["work", "loop"] * 4
