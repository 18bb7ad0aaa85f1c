import asyncio
import sys

from tests.support.formats import CHAT
from tests.support.rig import FROM_A

BLOCKING = """
go_on, caught_up, seen = threading.Event(), threading.Event(), []

class Hook:
    async def before_request(self, request):
        seen.append(request.session)
        if request.session == "blocker":
            go_on.wait(30)
            loop = asyncio.get_running_loop()
            loop.call_later(0.05, caught_up.set)

hook = Hook()
"""


async def test_calls_that_time_out_in_the_queue_are_not_run_and_free_their_places(
    start, python_hook, monkeypatch
):
    monkeypatch.setattr("proxy.hooks.python._MOST_PENDING", 4)
    entry = python_hook(BLOCKING, timeout=0.3)
    proxy = await start(hooks=[entry])
    module = sys.modules[entry["python"].partition(":")[0]]

    assert "request_refused" in await proxy.text(CHAT, session="blocker")
    for text in await asyncio.gather(*(proxy.text(CHAT, session="late") for _ in range(3))):
        assert "request_refused" in text
    module.go_on.set()
    assert await asyncio.to_thread(module.caught_up.wait, 30)

    answers = await asyncio.gather(*(proxy.ask(CHAT) for _ in range(4)))
    assert [it.text for it in answers] == [FROM_A] * 4
    assert module.seen == ["blocker", *"ssss"]


async def test_an_exit_in_a_task_of_the_hooks_does_not_end_its_thread(start, python_hook):
    source = """
class Hook:
    async def before_request(self, request):
        asyncio.get_running_loop().call_soon(sys.exit)

hook = Hook()
"""
    proxy = await start(hooks=[python_hook(source)])
    assert [(await proxy.ask(CHAT)).text for _ in range(2)] == [FROM_A] * 2
    assert "SystemExit" in (await proxy.logged("hook.failed"))[0]["error"]


async def test_a_pause_of_the_proxy_is_not_a_hooks_time_out(launch, python_hook):
    source = """
class Hook:
    async def before_request(self, request):
        print('{"event": "asked"}', file=sys.stderr, flush=True)
        for _ in range(10):
            await asyncio.sleep(0.02)

hook = Hook()
"""
    proxy = await launch(hooks=[python_hook(source, timeout=1)])
    answer = asyncio.create_task(proxy.ask(CHAT))
    await proxy.logged("asked")
    with proxy.process.frozen():
        await asyncio.sleep(1.3)
    assert (await answer).text == FROM_A
