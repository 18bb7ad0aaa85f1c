"""A sick target keeps nobody waiting, and a lone blip is still retried in place."""

import asyncio

import pytest

from proxy.simulator import Drop, Reply, Silence, Status
from tests.support.formats import CHAT
from tests.support.rig import FROM_A, FROM_B, results

RETRY = {"attempts": 2}
FOR_EVER = {"attempts": 2, "backoff": "1h", "max_wait": "1h"}
"""A request that backs off like this never ends its test."""
HEDGED = {"hedge_after": 0.05}
FORWARDING = {"forward_auth": True, "api_key": None}


def limited(seconds):
    return Status(429, headers={"retry-after": str(seconds)})


async def tried(proxy, **options):
    """The targets of a request's attempts, in order."""
    number = len(proxy.lines("request.finished")) + 1
    await proxy.text(CHAT, **options)
    return "".join(target for target, _ in results(await proxy.turn(number)))


async def routing(proxy, **options):
    return (await proxy.ask(CHAT, **{"session": None, **options}))["routing"]


async def until_failed(proxy, target):
    while not await proxy.metric("attempts_total", target=target):
        pass


@pytest.fixture
def endless_backoff(monkeypatch):
    """Shows whether a request backs off, where setting `retry.backoff` would change that."""
    monkeypatch.setattr("proxy.relay.retries.backoff", lambda *_: 3600)


@pytest.mark.parametrize("step", [Status(503), Status(429), Drop(), Reply(fault="garbage")])
async def test_only_the_first_request_of_an_outage_retries(start, a, step):
    a.script(step, repeat=True)
    proxy = await start(retry=RETRY)
    assert [await tried(proxy) for _ in range(3)] == ["aab", "ab", "ab"]
    proxy.clock.now += 3
    assert await tried(proxy) == "aab"


async def test_the_fourth_rescue_still_pins(start, a):
    a.script(Status(503), repeat=True)
    proxy = await start(retry=RETRY)
    assert [await routing(proxy, session="s") for _ in range(5)] == ["rescued"] * 4 + ["pinned"]


@pytest.mark.usefixtures("endless_backoff")
async def test_each_lone_blip_is_retried_at_once(start, a):
    a.script(*[Status(503), Reply()] * 3)
    proxy = await start(retry=RETRY)
    assert [await tried(proxy) for _ in range(3)] == ["aa"] * 3


async def test_a_backoff_that_is_set_is_kept(start, a):
    a.script(Status(503))
    assert await tried(await start(retry={"attempts": 2, "backoff": 0.2})) == "aa"
    assert a.requests[1].started_at - a.requests[0].started_at >= 0.09


async def test_a_second_retry_backs_off(start, a):
    a.script(Status(503), Status(503))
    assert await tried(await start(retry={"attempts": 3})) == "aaa"
    assert a.requests[2].started_at - a.requests[1].started_at >= 0.12


@pytest.mark.parametrize(
    "config",
    [
        {"route": {"targets": [{"provider": "a"}]}},
        {"target_b": {"only_for": ["context"]}},
        {"provider_b": {"api": "messages"}},
    ],
    ids=["no other", "kept for another kind", "cannot take it"],
)
async def test_with_nowhere_to_go_every_request_backs_off_and_retries(start, a, config):
    a.script(Status(503), repeat=True)
    proxy = await start(retry=RETRY, **config)
    assert [await tried(proxy, n=2) for _ in range(2)] == ["aa", "aa"]
    for first, second in (a.requests[:2], a.requests[2:]):
        assert second.started_at - first.started_at >= 0.12


async def test_a_target_kept_for_that_kind_starts_at_once(start, a):
    a.script(Status(503), repeat=True)
    proxy = await start(retry=RETRY, target_b={"only_for": ["server"]})
    assert [await tried(proxy) for _ in range(2)] == ["aab", "ab"]


@pytest.mark.parametrize("step", [Status(503), limited(3000)])
async def test_a_backoff_ends_when_another_request_fails_there(start, a, step):
    a.script(step, repeat=True)
    proxy = await start(retry=FOR_EVER)
    waiting = asyncio.create_task(proxy.ask(CHAT))
    await until_failed(proxy, "a")
    assert ((await proxy.ask(CHAT)).text, (await waiting).text) == (FROM_B, FROM_B)
    assert len(a.requests) == 2


@pytest.mark.parametrize("route", [{}, {"hedge_after": 60}])
async def test_the_remaining_attempts_are_used_once_all_others_fail(start, a, b, route):
    a.script(*[Status(503)] * 3, limited(0.3), Status(503))
    b.script(Reply(), *[Status(500)] * 3)
    proxy = await start(retry={"attempts": 3, "backoff": 0}, route=route)
    assert await tried(proxy) == "aaab"
    said = await proxy.ask(CHAT)
    assert (said.text, said["routing"], said["rescues"]) == (FROM_A, "primary", "1")
    assert "".join(target for target, _ in results(await proxy.turn(2))) == "abbbaa"
    assert a.requests[4].started_at - a.requests[3].started_at >= 0.29


async def test_an_empty_answer_is_not_passed_on_while_an_attempt_remains(start, a, b):
    a.script(*[Status(503)] * 3)
    b.script(Reply(), *[Reply(fault="empty")] * 2)
    proxy = await start(retry={"attempts": 2, "backoff": 0})
    assert await tried(proxy) == "aab"
    assert (await proxy.ask(CHAT)).text == FROM_A


async def test_a_target_that_loses_a_hedge_gets_no_fresh_attempts(start, a, b):
    a.script(limited(1), *[Status(503)] * 2)
    b.script(Reply(fault="close", after=2, pace=0.02), Status(500))
    proxy = await start(retry={"attempts": 2, "backoff": 0}, route={**HEDGED, "delivery": "whole"})
    assert await tried(proxy) == "abba"
    assert a.requests[1].started_at - a.requests[0].started_at >= 0.99


async def test_a_request_that_comes_back_counts_once_toward_the_breaker(start, a, b):
    for each in (a, b):
        each.script(Status(503), repeat=True)
    proxy = await start(retry={"attempts": 2, "backoff": 0}, breaker={"failures": 3})
    assert [await tried(proxy) for _ in range(2)] == ["aabb", "abba"]
    assert await proxy.metric("target_up", target="a") == 1
    await tried(proxy)
    assert await proxy.metric("target_up", target="a") == 0


async def test_a_failure_that_ends_the_request_leaves_no_attempt_to_come_back_to(start, a, b):
    a.script(Status(503), repeat=True)
    b.script(Reply(), Status(400, {"error": {"code": "content_filter"}}))
    proxy = await start(retry=RETRY)
    assert [await tried(proxy) for _ in range(2)] == ["aab", "ab"]


@pytest.mark.parametrize(("continuation", "order"), [("prefill", "aba"), ("none", "ab")])
async def test_after_a_break_the_remaining_attempt_can_only_continue(
    start, a, b, continuation, order
):
    a.script(*[Status(503)] * 3)
    b.script(Reply(), Reply(fault="close", after=2, pace=0.02))
    continuing = {"target_a": {"continuation": continuation}}
    proxy = await start(retry=RETRY, target_b={"continuation": "prefill"}, **continuing)
    assert [await tried(proxy) for _ in range(2)] == ["aab", order]
    assert (a.requests[-1].json["messages"][-1]["role"] == "assistant") == (order == "aba")


@pytest.mark.parametrize(
    ("step", "config"),
    [
        (Status(400), {}),
        (Status(400, {"error": {"code": "context_length_exceeded"}}), {}),
        (limited(99), {"provider_a": FORWARDING}),
    ],
    ids=["a bad request", "a long prompt", "another caller's limit"],
)
async def test_these_failures_leave_the_next_blip_a_lone_one(start, a, step, config):
    a.script(step, Status(503))
    proxy = await start(retry=RETRY, **config)
    await tried(proxy, headers={"authorization": "Bearer one"})
    assert await tried(proxy, headers={"authorization": "Bearer another"}) == "aa"


async def test_a_target_that_keeps_losing_hedges_rests_until_a_trial_wins(start, a, b):
    a.script(Silence(), repeat=True)
    proxy = await start(route=HEDGED)
    assert [await routing(proxy) for _ in range(6)] == ["rescued"] * 5 + ["diverted"]
    down = proxy.lines("target.down")
    assert [(it["target"], it["reason"]) for it in down] == [("a", "timeout")]
    proxy.clock.now += 15
    assert [await routing(proxy) for _ in range(2)] == ["rescued", "diverted"]
    assert len(a.requests) == 6

    a.script()
    b.script(Silence(), repeat=True)
    proxy.clock.now += 15
    assert [await routing(proxy) for _ in range(2)] == ["primary"] * 2
    assert await proxy.metric("target_up", target="a") == 1


async def test_content_in_time_restarts_the_count_of_lost_hedges(start, a, b):
    proxy = await start(route=HEDGED, breaker={"failures": 2})
    for slow, quick, routed in [(a, b, "rescued"), (b, a, "primary")] * 2:
        slow.script(Silence())
        quick.script()
        assert await routing(proxy) == routed
    assert proxy.lines("target.down") == []


async def test_a_hedge_that_started_second_is_not_blamed_for_losing(start, a, b):
    a.script(Reply(gate=(gate := asyncio.Event())))
    b.script(Silence())
    proxy = await start(route=HEDGED, breaker={"failures": 1})
    request = asyncio.create_task(routing(proxy))
    await b.until(lambda: b.requests)
    gate.set()
    assert (await request, proxy.lines("target.down")) == ("primary", [])


@pytest.mark.parametrize(
    ("step", "rest"),
    [(limited(99), 99), (limited(2), 2), (limited(9999), 600), (Status(429), 15)],
)
async def test_a_429_rests_a_target_for_that_credential_alone(start, a, api, step, rest):
    a.script(step)
    proxy = await start(provider_a=FORWARDING)

    async def routed(key):
        return (await proxy.ask(api, key=key, session=None))["routing"]

    assert await routed("spent") == "rescued"
    proxy.clock.now += rest - 1
    assert [await routed(key) for key in ("spent", "fresh")] == ["diverted", "primary"]
    assert (len(a.requests), await proxy.metric("target_up", target="a")) == (2, 1)
    proxy.clock.now += 1
    assert await routed("spent") == "primary"


async def test_a_callers_other_requests_do_not_join_its_wait(start, a):
    a.script(limited(3000))
    proxy = await start(provider_a=FORWARDING, retry=FOR_EVER)
    waiting = asyncio.create_task(proxy.text(CHAT))
    await until_failed(proxy, "a")
    assert await tried(proxy, session="other") == "b"
    await proxy.act("cancel")
    await waiting


async def test_a_429_that_a_retry_mends_leaves_no_rest(start, a):
    a.script(Status(429))
    proxy = await start(provider_a=FORWARDING, retry=RETRY)
    assert [await tried(proxy) for _ in range(2)] == ["aa", "a"]


async def test_an_answer_to_an_earlier_request_does_not_end_a_callers_rest(start, a):
    a.script(Reply(gate=(gate := asyncio.Event())), limited(99))
    proxy = await start(provider_a=FORWARDING)
    earlier = asyncio.create_task(routing(proxy))
    await a.until(lambda: a.requests)
    assert await routing(proxy) == "rescued"
    gate.set()
    assert (await earlier, await routing(proxy)) == ("primary", "diverted")


async def test_a_callers_rest_is_for_one_model(start, a):
    a.script(limited(99))
    proxy = await start(provider_a=FORWARDING)
    routed = [await routing(proxy, model=name) for name in ("big", "small", "big")]
    assert routed == ["rescued", "primary", "diverted"]


async def test_a_target_that_rests_for_a_caller_is_still_tried_last(start, a, b):
    a.script(limited(99))
    b.script(Reply(), Reply(), Status(503))
    proxy = await start(provider_a=FORWARDING, target_b={"only_for": ["rate_limited"]})
    assert [await tried(proxy) for _ in range(4)] == ["ab", "b", "ba", "a"]


@pytest.mark.parametrize("step", [limited(99), Silence()], ids=["a 429", "lost hedges"])
async def test_with_no_breaker_nothing_rests(start, a, step):
    a.script(step, repeat=True)
    proxy = await start(provider_a=FORWARDING, route=HEDGED, breaker=None)
    assert {await routing(proxy) for _ in range(7)} == {"rescued"}
