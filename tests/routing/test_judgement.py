"""The judgement of health, as the admin API, the metrics and so the alerts give it."""

import asyncio

from proxy.simulator import Reply, Silence, Status
from tests.support.formats import CHAT

ONLY_A = {"targets": [{"provider": "a"}]}


async def findings(proxy):
    health = (await proxy.get("status"))["health"]
    return [each["text"] for each in (health["headline"], *health["others"])]


async def first_target(proxy):
    return (await proxy.get("targets"))["data"][0]


async def ask(proxy, times=1, **options):
    for _ in range(times):
        ended = len(proxy.lines("request.finished"))
        await proxy.text(CHAT, session=f"s{ended}", **options)
        await proxy.turn(ended + 1)


async def give_up(proxy, provider, *, after):
    sent = len(provider.requests) + 1
    waiting = asyncio.create_task(proxy.text(CHAT))
    await provider.until(lambda: len(provider.requests) == sent)
    proxy.clock.now += after
    waiting.cancel()
    await proxy.turn(sent)


async def test_a_target_whose_clients_give_up_is_not_answering(start, a):
    proxy = await start()
    a.script(*[Silence()] * 6)
    for _ in range(3):
        await give_up(proxy, a, after=1)
    assert await findings(proxy) == ["All targets are up"]
    for _ in range(3):
        await give_up(proxy, a, after=60)
    assert await findings(proxy) == ["Route main is down", "a is not answering"]
    assert (await proxy.get("status"))["traffic"]["unanswered"] == 6
    assert await proxy.metric("route_up") == 0
    await ask(proxy)
    assert (await findings(proxy), await proxy.metric("route_up")) == (["All targets are up"], 1)


async def test_a_quiet_target_is_failing_until_something_succeeds(start, a):
    proxy = await start(route=ONLY_A)
    a.script(*[Status(401)] * 4)
    await ask(proxy)
    assert await proxy.metric("route_up") == 1  # One failure pages nobody.
    await ask(proxy, 3)
    proxy.clock.now += 33
    assert await findings(proxy) == ["Route main is down", "a is failing"]
    proxy.clock.now += 3600
    assert await findings(proxy) == ["Route main is failing", "a is failing"]
    await ask(proxy)
    assert await findings(proxy) == ["All targets are up"]


async def test_a_target_that_fails_now_and_then_is_failing_even_with_no_breaker(start, a):
    proxy = await start(breaker=None)
    a.script(Status(503), Reply(), Status(503), Reply())
    await ask(proxy, 4)
    assert await findings(proxy) == ["a is failing"]


async def test_one_sick_model_is_named_while_the_others_are_served(start, a):
    proxy = await start()
    a.script(Reply(), *[Status(503)] * 5)
    await ask(proxy, model="sound")
    await ask(proxy, 5, model="sick")
    assert await findings(proxy) == ["a is serving, but not sick"]
    assert await proxy.metric("target_up", target="a") == 1
    proxy.clock.now += 301
    await ask(proxy, model="sound")
    assert await findings(proxy) == ["All targets are up"]


async def test_a_route_that_fails_comes_before_a_target_that_is_covered_for(start, a, b):
    covered = {"name": "covered", "model": "x", "targets": [{"provider": "a"}, {"provider": "b"}]}
    bare = {"name": "bare", "model": "y", "targets": [{"provider": "b"}]}
    proxy = await start(routes=[covered, bare])
    a.script(Status(503), repeat=True)
    await ask(proxy, 5, model="x")
    b.script(Status(400), repeat=True)
    await ask(proxy, 3, model="y")
    assert await findings(proxy) == ["Route bare is failing", "a is down"]


async def test_a_target_that_gets_no_trial_is_not_called_down_for_good(start, a):
    proxy = await start(breaker={"failures": 1})
    a.script(Status(401))
    await ask(proxy)
    assert proxy.lines("target.down")[0]["status"] == 401
    failed_at = proxy.clock.now
    proxy.clock.now += 60
    target = await first_target(proxy)
    assert (target["health"], target["tried_at"]) == ("untried", failed_at)


async def test_a_request_that_is_refused_before_it_has_a_route_is_counted(start):
    proxy = await start()
    await proxy.act("stop", "s0")
    await ask(proxy)
    assert (await proxy.get("status"))["traffic"]["refused"] == 1


async def test_a_gateways_error_page_is_told_in_its_words(start, a):
    page = b"<html><head><title>502 Bad Gateway</title><style>p {}</style></head><body>"
    a.script(Status(502, page + b"<h1>502 Bad Gateway</h1><hr>nginx &amp; co</body></html>"))
    proxy = await start()
    await ask(proxy)
    assert (await first_target(proxy))["last_error"] == "server: 502 Bad Gateway nginx & co"
