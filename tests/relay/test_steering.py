"""`fallback_on`, `only_for` and `pin: false`."""

import pytest

from proxy.simulator import Answer, Reply, Silence, Status
from tests.support.formats import CHAT, MESSAGES, SDK_ERRORS
from tests.support.rig import FROM_A, FROM_B, results

FILTERED = Status(400, {"error": {"message": "No.", "code": "content_filter"}})
TOO_LONG = Status(400, {"error": {"message": "Long.", "code": "context_length_exceeded"}})
A, B = {"provider": "a"}, {"provider": "b"}


def on_b(name, **keys):
    """Another target on provider B, with a model and so a breaker of its own."""
    return {"provider": "b", "name": name, "model": name, **keys}


async def tried(proxy, number=1):
    return [target for target, _ in results(await proxy.turn(number))]


@pytest.mark.parametrize(("kind", "refusal"), [("filtered", FILTERED), ("request", Status(400))])
async def test_a_listed_kind_goes_on_and_is_no_rescue(start, a, api, stream, kind, refusal):
    a.script(refusal, refusal)
    proxy = await start(route={"fallback_on": [kind]}, breaker={"failures": 1})
    for number in (1, 2):
        said = await proxy.ask(api, stream=stream)
        assert (said.text, said["routing"], said["rescues"]) == (FROM_B, "diverted", "0")
        assert results(await proxy.turn(number)) == [("a", kind), ("b", "ok")]


async def test_another_kind_still_ends_the_request(start, a, b):
    a.script(Status(400))
    proxy = await start(route={"fallback_on": ["filtered"]})
    assert ((await proxy.post(CHAT)).status, b.requests) == (400, [])


async def test_when_all_refuse_the_client_hears_the_first(start, a, b):
    a.script(FILTERED)
    b.script(Status(503))
    response = await (await start(route={"fallback_on": ["filtered"]})).post(CHAT)
    assert (response.status, (await response.json())["error"]["code"]) == (400, "content_filter")


async def test_a_callers_own_bad_key_never_goes_on(start, a, b):
    a.script(Status(401))
    proxy = await start(
        provider_a={"forward_auth": True, "api_key": None},
        route={"fallback_on": ["account"]},
        target_b={"only_for": ["account"]},
    )
    response = await proxy.post(CHAT, headers={"authorization": "Bearer wrong"})
    assert (response.status, b.requests) == (401, [])


@pytest.mark.parametrize("hedged", [{}, {"hedge_after": 60}])
async def test_a_target_is_tried_only_after_its_kinds(start, a, api, stream, hedged):
    a.script(Status(503), TOO_LONG)
    proxy = await start(route={"targets": [A, on_b("big", only_for=["context"]), B], **hedged})
    assert (await proxy.ask(api, stream=stream))["target"] == "b"
    assert (await proxy.ask(api, stream=stream))["target"] == "big"


async def test_its_kind_may_come_from_a_later_target(start, a, b):
    a.script(Status(503))
    b.script(TOO_LONG)
    proxy = await start(route={"targets": [A, on_b("big", only_for=["context"]), B]})
    await proxy.ask(CHAT)
    assert await tried(proxy) == ["a", "b", "big"]


async def test_a_final_kind_goes_only_to_the_target_kept_for_it(start, a, b):
    a.script(FILTERED, FILTERED)
    b.script(Reply(), Status(503))
    proxy = await start(route={"targets": [A, B, on_b("lenient", only_for=["filtered"])]})
    assert (await proxy.ask(CHAT))["target"] == "lenient"
    assert (await proxy.post(CHAT)).status == 400
    assert await tried(proxy, 2) == ["a", "lenient"]


async def test_it_is_no_hedge_and_no_last_resort(start, a, b):
    a.script(Reply(delay=0.3), Status(503), Status(503))
    proxy = await start(
        target_b={"only_for": ["context"]},
        route={"hedge_after": 0.01},
        timeouts={"first_token": 0.05},  # The last target left gets `response` instead.
        breaker={"failures": 1},
    )
    assert (await proxy.ask(CHAT)).text == FROM_A
    assert [(await proxy.post(CHAT)).status for _ in range(2)] == [503, 503]
    assert b.requests == []


async def test_a_target_kept_for_time_outs_leaves_the_primary_its_usual_one(start, a):
    a.script(Silence())
    proxy = await start(target_b={"only_for": ["timeout"]}, timeouts={"first_token": 0.05})
    assert (await proxy.ask(CHAT)).text == FROM_B


async def test_an_open_breaker_stands_for_the_failure_that_opened_it(start, a):
    a.script(Status(429, headers={"retry-after": "60"}))
    proxy = await start(target_b={"only_for": ["rate_limited"]}, sticky={"threshold": 1})
    assert [(await proxy.ask(CHAT))["routing"] for _ in range(2)] == ["rescued", "diverted"]
    assert len(a.requests) == 1
    proxy.clock.now += 61
    assert (await proxy.ask(CHAT)).text == FROM_A


async def test_it_does_not_stand_in_for_a_primary_that_cannot_take_the_request(start, b):
    proxy = await start(provider_a={"api": "chat"}, target_b={"only_for": ["context"]})
    async with proxy.http.post(
        f"{proxy.url}/v1/messages/count_tokens", json=MESSAGES.body()
    ) as response:
        assert (response.status, response.headers["x-backstay-estimated"]) == (200, "true")
    assert b.requests == []


@pytest.mark.parametrize(("kind", "continued"), [("connection", True), ("context", False)])
async def test_it_continues_only_a_break_of_its_kind(start, a, b, kind, continued):
    a.script(Reply(Answer("One two three"), fault="reset", after=2, pace=0.02))
    b.script(Reply(Answer(" three")))
    proxy = await start(target_b={"only_for": [kind], "continuation": "prefill"})
    if continued:
        assert (await proxy.ask(CHAT)).text == "One two three"
    else:
        with pytest.raises(SDK_ERRORS):
            await proxy.ask(CHAT)
    assert len(b.requests) == continued


async def test_a_pool_of_them_serves_as_one_step(start, a, b):
    a.script(TOO_LONG, Status(503))
    b.script(Status(503))
    pool = [on_b(name, only_for=["context"]) for name in ("east", "west")]
    proxy = await start(route={"targets": [A, {"pool": pool}]})
    await proxy.ask(CHAT)
    assert sorted(await tried(proxy)) == ["a", "east", "west"]
    assert (await proxy.post(CHAT)).status == 503


@pytest.fixture(params=["memory", "redis"])
def state(request):
    return "memory" if request.param == "memory" else request.getfixturevalue("redis").url


async def test_a_target_may_rescue_and_never_be_pinned(start, a, b, state):
    a.script(*[Status(503)] * 4)
    b.script(Reply(), Reply(), Reply(), Status(503))
    targets = [A, on_b("local", pin=False), B]
    proxy = await start(route={"targets": targets}, sticky={"threshold": 2}, state=state)
    for count in "123":
        said = await proxy.ask(CHAT)
        assert (said["target"], said["routing"], said["rescues"]) == ("local", "rescued", count)
    assert not proxy.lines("session.pinned")

    assert (await proxy.ask(CHAT))["target"] == "b"
    assert (await proxy.ask(CHAT))["routing"] == "pinned"


async def test_a_pin_does_not_move_to_it(start, a, b):
    a.script(Status(503))
    b.script(Reply(), Status(503))
    proxy = await start(
        route={"targets": [A, B, on_b("local", pin=False)]}, sticky={"threshold": 1}
    )
    assert [(await proxy.ask(CHAT))["target"] for _ in range(3)] == ["b", "local", "b"]
