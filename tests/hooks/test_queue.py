import asyncio
import signal
import sys

import psutil

from proxy.deadlines import Deadline
from tests.support.formats import CHAT
from tests.support.rig import FROM_A
from tests.support.runs import until

BLOCKING = """
blocked, go_on, caught_up = (threading.Event() for _ in range(3))
seen = []

def block(_):
    blocked.set()
    go_on.wait(120)
    asyncio.get_running_loop().call_soon(caught_up.set)  # Behind the calls that have queued.

class Hook:
    async def before_request(self, request):
        seen.append(request.session)
        if request.session == "blocker":
            asyncio.current_task().add_done_callback(block)  # Once its own place is free.

hook = Hook()
"""


async def test_calls_that_time_out_in_the_queue_are_not_run_and_free_their_places(
    start, python_hook, monkeypatch
):
    monkeypatch.setattr("proxy.hooks.python._MOST_PENDING", 4)
    entry = python_hook(BLOCKING, timeout=600)
    proxy = await start(hooks=[entry])
    module = sys.modules[entry["python"].partition(":")[0]]

    await proxy.text(CHAT, session="blocker")
    await until(module.blocked.is_set)
    with monkeypatch.context() as hurried:
        hurried.setattr("proxy.hooks.python.Deadline", lambda _: Deadline(0))
        for _ in range(4):
            assert "request_refused" in await proxy.text(CHAT, session="late")
    assert ["took longer" in it["error"] for it in proxy.lines("hook.failed")] == [True] * 4
    module.go_on.set()
    await until(module.caught_up.is_set)

    assert (await proxy.ask(CHAT)).text == FROM_A
    assert module.seen == ["blocker", "s"]


async def test_an_exit_in_a_task_of_the_hooks_does_not_end_its_thread(start, python_hook):
    source = """
class Hook:
    async def before_request(self, request):
        asyncio.get_running_loop().call_soon(sys.exit)

hook = Hook()
"""
    proxy = await start(hooks=[python_hook(source, timeout=600)])
    assert [(await proxy.ask(CHAT)).text for _ in range(2)] == [FROM_A] * 2
    assert "SystemExit" in (await proxy.logged("hook.failed"))[0]["error"]


async def test_a_pause_of_the_proxy_is_not_a_hooks_time_out(launch, python_hook):
    source = """
import os, signal

class Hook:
    async def before_request(self, request):
        await asyncio.sleep(0.05)  # The time-out begins to run.
        os.kill(os.getpid(), signal.SIGSTOP)
        # Two steps, so that the answer is not ready the moment that the pause ends.
        await asyncio.sleep(0.05)
        await asyncio.sleep(0.05)

hook = Hook()
"""
    proxy = await launch(hooks=[python_hook(source, timeout=1)])
    answer = asyncio.create_task(proxy.text(CHAT, stream=False))
    process = psutil.Process(proxy.process.child.pid)
    await until(lambda: process.status() == psutil.STATUS_STOPPED)
    await asyncio.sleep(1.1)  # The pause itself, which may be any longer.
    process.send_signal(signal.SIGCONT)
    assert FROM_A in await answer
