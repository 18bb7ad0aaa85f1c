"""When messages go out: floods, receivers that fail, reloads, a fleet and the process's end."""

import asyncio
import json
import logging
import signal

from proxy.notify import receiver
from proxy.simulator import Status
from tests.notify.inbox import LINK, PUBLIC, SHELL, runs
from tests.support.formats import CHAT
from tests.support.rig import FROM_A, config_for


async def test_a_flood_is_one_message_and_hides_no_rare_event(start, inbox):
    proxy = await start(notify=[inbox.entry("slow", events=["request.finished", "session.st*"])])
    await proxy.text(CHAT)
    assert "Session `s` ended a request: ok at `a`" in await inbox.text(name="slow")
    await proxy.act("stop")
    for number in range(40):
        assert FROM_A in await proxy.text(CHAT, session=f"s{number}", stream=False)
    await proxy.logged("request.finished", 41)
    inbox.open.set()
    stopped, *latest, more = (await inbox.text(2, "slow")).split("\n")
    assert stopped == "Session `s` is stopped."
    assert [line.split("`")[1] for line in latest] == ["s35", "s36", "s37", "s38", "s39"]
    assert more == "And more: request finished (35)."


async def test_each_call_in_a_flood_gets_its_link(start, a, inbox, monkeypatch):
    monkeypatch.setattr(receiver, "_LONGEST_PAUSE_FOR_CALLS", 0)
    a.script(runs(), repeat=True)
    proxy = await start(approvals=SHELL, notify=[inbox.entry("slow")], public_url=PUBLIC)
    replies = [await proxy.post(CHAT, session="s0")]
    await inbox.text(1, "slow")  # The others then wait behind this message.
    replies += [await proxy.post(CHAT, session=f"s{number}") for number in range(1, 30)]
    await proxy.decide(denied := await proxy.held(30), "deny")
    inbox.open.set()
    texts = [await inbox.text(count, "slow") for count in (1, 2, 3)]
    assert "more to follow" in texts[1]
    links = LINK.findall("\n".join(texts))
    assert len(links) == 29
    for link in links:
        await proxy.http.post(proxy.url + link, data={"decision": "once"})
    withheld = [f"s{at}" for at, it in enumerate(replies) if "call_held" not in await it.text()]
    assert withheld == [denied["session"]]  # Calls are reviewed on threads, so in any order.


async def test_a_failure_is_counted_and_a_waiting_call_is_sent_again(
    start, a, inbox, caplog, monkeypatch
):
    monkeypatch.setattr(receiver, "_LONGEST_PAUSE_FOR_CALLS", 1)
    caplog.set_level(logging.DEBUG)
    a.script(runs())
    inbox.statuses["busy"] = 503
    busy = {"url": f"{inbox.entry('busy')['url']}?retry=0"}
    proxy = await start(approvals=SHELL, notify=[inbox.entry("slow"), busy, inbox.entry()])
    _reply = await proxy.post(CHAT)
    assert "rm -rf build" in await inbox.text()
    failed = (await proxy.logged("notify.failed"))[0]
    assert (failed["receiver"], failed["error"]) == ("notify[1]", "it answered HTTP 503")
    assert await proxy.metric("hook_events_dropped_total", hook="notify[1]") >= 1
    inbox.statuses.clear()
    assert "rm -rf build" in await inbox.text(name="busy")
    logged = [it.getMessage() for it in caplog.records if it.name != "aiohttp.access"]
    assert "0123456789abcdef" not in f"{logged} {proxy.process.log}"


async def test_the_last_event_goes_out_and_a_hung_receiver_holds_up_no_exit(launch, inbox):
    names = ("slow", "phone")
    proxy = await launch(notify=[inbox.entry(name, events="session.*") for name in names])
    for action in ("stop", "resume", "stop", "delete"):
        await proxy.act(action)
    await inbox.text(name="slow")
    proxy.process.child.send_signal(signal.SIGTERM)
    assert await proxy.process.child.wait() == 0
    assert inbox.got["phone"][-1]["message"].endswith("Session `s` is deleted.")
    (failed,) = await proxy.logged("notify.failed")
    assert (failed["receiver"], failed["events"]) == ("notify[0]", 4)


async def test_a_budget_spent_by_the_last_request_is_told_of(launch, redis, inbox):
    price = {"price": {"request": 2}}
    settings = {"sessions": {"budget": {"usd": 1}}, "target_a": price, "target_b": price}
    proxy = await launch(state=redis.url, notify=[inbox.entry()], **settings)
    await proxy.text(CHAT)
    proxy.process.child.send_signal(signal.SIGTERM)
    await proxy.process.child.wait()
    told = [it["message"] for it in inbox.got["phone"]]
    assert told == ["Session `s` has spent its budget: $2.00 of $1.00."]


async def test_a_reload_adds_changes_and_removes_receivers(launch, a, b, inbox, tmp_path):
    async def reload(**settings):
        config = {"state": "state.db", **config_for(a, b, **settings)}
        (tmp_path / "backstay.yaml").write_text(json.dumps(config))
        assert (await proxy.admin("POST", "reload")).status == 200

    proxy = await launch()
    await reload(notify=[inbox.entry(it, events="session.stopped") for it in ("old", "kept")])
    await proxy.act("stop")
    await inbox.text(name="kept")
    await reload(notify=[inbox.entry("kept", events="session.resumed")])
    await proxy.act("stop", "other")
    await proxy.act("resume")
    assert await inbox.text(2, "kept") == "Session `s` is resumed."
    await inbox.text(name="old")
    assert [it["message"] for it in inbox.got["old"]] == ["Session `s` is stopped."]


async def test_replicas_tell_of_an_outage_and_a_stop_once(start, a, redis, inbox, monkeypatch):
    monkeypatch.setattr("proxy.notify.notifier._ASKING_SECONDS", 600)
    a.script(Status(503), repeat=True)
    entry = inbox.entry(events=["target.down", "session.stopped", "session.deleted"])
    fleet = [await start(state=redis.url, notify=[entry], breaker={"failures": 1}) for _ in "ab"]
    for proxy in fleet:
        await proxy.text(CHAT, session=None)
    await fleet[0].logged("target.down", 2)
    await fleet[0].act("stop")
    await asyncio.gather(*(proxy.act("delete", f"last{n}") for n, proxy in enumerate(fleet)))

    def told():
        return "\n".join(each["message"] for each in inbox.got["phone"])

    await inbox.until(lambda: told().count("is deleted") == 2 and "is down" in told())
    assert told().count("Target `a` of route `main` is down") == told().count("is stopped") == 1
