import asyncio

import pytest

from proxy.config import ConfigError, parse_config
from proxy.simulator import Silence
from tests.support.formats import CHAT, SDK_ERRORS
from tests.support.rig import FROM_A, config_for

MISBEHAVIOUR = {
    "hangs": "await asyncio.Future()",
    "blocks": "threading.Event().wait(600)",
    "raises": "raise RuntimeError('oops')",
    "exits": "sys.exit(1)",
    "cancels": "raise asyncio.CancelledError",
}


def method(name, body):
    return f"class hook:\n    async def {name}(self, it):\n        {body}\n"


@pytest.mark.parametrize("case", MISBEHAVIOUR)
async def test_an_observer_that_misbehaves_changes_nothing(start, a, python_hook, case):
    proxy = await start(hooks=[python_hook(method("on_event", MISBEHAVIOUR[case]), timeout=600)])
    assert (await proxy.ask(CHAT)).text == FROM_A
    a.script(Silence())
    request = asyncio.create_task(proxy.text(CHAT))
    await a.until(lambda: len(a.requests) == 2)
    await proxy.act("cancel")
    assert "session_cancelled" in await request


@pytest.mark.parametrize("case", MISBEHAVIOUR)
async def test_a_decider_that_misbehaves_refuses(start, a, python_hook, case):
    hook = python_hook(method("before_request", MISBEHAVIOUR[case]), timeout=0.2)
    proxy = await start(hooks=[hook])
    assert "request_refused" in await proxy.text(CHAT)
    assert (a.requests, (await proxy.turn())["outcome"]) == ([], "rejected")
    assert proxy.lines("hook.failed")[0]["hook"] == hook["python"]


async def test_a_decider_sees_the_request_and_cannot_change_it(start, a, api, python_hook):
    body = "return f'{it.session} {it.route} {it.api} {it.model}' if it.body.pop('user') else None"
    proxy = await start(hooks=[python_hook(method("before_request", body))])
    await proxy.text(api, user="")
    assert a.requests[0].json["user"] == ""
    with pytest.raises(SDK_ERRORS, match=f"request_refused: s main {api.name} m"):
        await proxy.ask(api, extra_body={"user": "x"})


async def test_a_stop_does_not_wait_for_a_decider(start, a, python_hook):
    hook = python_hook(method("before_request", MISBEHAVIOUR["hangs"]), timeout=600)
    proxy = await start(hooks=[hook])
    request = asyncio.create_task(proxy.text(CHAT))
    while (await proxy.admin("GET", "sessions/s")).status == 404:
        pass
    await proxy.act("stop")
    assert ("session_stopped" in await request, a.requests) == (True, [])


async def test_a_full_queue_drops_events_and_counts_them(start, python_hook, monkeypatch):
    monkeypatch.setattr("proxy.hooks.feed._MOST_EVENTS", 2)
    hook = python_hook(method("on_event", MISBEHAVIOUR["hangs"]), timeout=600, events="session.*")
    proxy = await start(hooks=[hook])
    await proxy.text(CHAT)
    for _ in range(10):
        await proxy.act("cancel")
    assert await proxy.metric("hook_events_dropped_total", hook=hook["python"]) == 10 - 1 - 2


@pytest.mark.parametrize(
    ("source", "settings", "words"),
    [
        ("1 / 0", {}, "python: cannot be loaded .ZeroDivisionError"),
        ("other = 1", {}, "python: cannot be loaded .AttributeError"),
        ("hook = object()", {}, "python: has no hook method"),
        ("class hook:\n    def on_event(self, it): ...", {}, "async def on_event"),
        (method("on_event", "..."), {"events": ["session.pined"]}, "did you mean session.pinned"),
        ("", {"webhook": "http://x"}, "either python or webhook"),
        ("", {"python": None, "webhook": "http://x"}, "secret: is missing"),
        ("", {"python": None, "webhook": "http://x", "secret": "open sesame"}, "not base64"),
        ("", {"python": None, "webhook": "x", "secret": "abcd"}, "not a URL"),
    ],
)
async def test_a_hook_that_could_not_work_is_refused(a, b, python_hook, source, settings, words):
    with pytest.raises(ConfigError, match=words):
        parse_config(config_for(a, b, hooks=[python_hook(source, **settings)]))


async def test_a_blocked_observer_does_not_hold_up_the_same_hooks_decisions(start, python_hook):
    source = (
        method("on_event", MISBEHAVIOUR["blocks"]) + "    async def before_request(self, it): ..."
    )
    proxy = await start(hooks=[python_hook(source, timeout=600)])
    assert [(await proxy.ask(CHAT)).text for _ in range(2)] == [FROM_A] * 2
