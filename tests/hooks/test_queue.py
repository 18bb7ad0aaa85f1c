import asyncio
import sys

from tests.support.formats import CHAT
from tests.support.rig import FROM_A

BLOCKING = """
blocked, go_on, caught_up = (threading.Event() for _ in range(3))
seen = []

def block():
    blocked.set()
    go_on.wait(30)
    asyncio.get_running_loop().call_later(0.05, caught_up.set)

class Hook:
    async def before_request(self, request):
        seen.append(request.session)
        if request.session == "blocker":
            asyncio.get_running_loop().call_later(0.05, block)

hook = Hook()
"""


async def test_calls_that_time_out_in_the_queue_are_not_run_and_free_their_places(
    start, python_hook, monkeypatch
):
    monkeypatch.setattr("proxy.hooks.python._MOST_PENDING", 4)
    entry = python_hook(BLOCKING, timeout=0.3)
    proxy = await start(hooks=[entry])
    module = sys.modules[entry["python"].partition(":")[0]]

    await proxy.text(CHAT, session="blocker")
    assert await asyncio.to_thread(module.blocked.wait, 30)
    for text in await asyncio.gather(*(proxy.text(CHAT, session="late") for _ in range(4))):
        assert "request_refused" in text
    module.go_on.set()
    assert await asyncio.to_thread(module.caught_up.wait, 30)

    assert (await proxy.ask(CHAT)).text == FROM_A
    assert module.seen == ["blocker", "s"]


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
        now = asyncio.get_running_loop().time
        began = now()
        print('{"event": "asked"}', file=sys.stderr, flush=True)
        await asyncio.sleep(began + 1.2 - now())
        await asyncio.sleep(0.05)

hook = Hook()
"""
    proxy = await launch(hooks=[python_hook(source, timeout=1)])
    answer = asyncio.create_task(proxy.text(CHAT, stream=False))
    await proxy.logged("asked")
    with proxy.process.frozen():
        await asyncio.sleep(1.3)
    assert FROM_A in await answer
