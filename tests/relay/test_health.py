"""The breaker, full providers, the retry budget and pools."""

import asyncio
from collections import Counter

import pytest

from proxy.config import ConfigError, load_config, parse_config
from proxy.routing.plan import order_for
from proxy.simulator import Reply, Silence, Status
from tests.support.formats import CHAT
from tests.support.rig import FROM_A, results


async def routing(proxy, session="s", **options):
    async with proxy.post(CHAT, session=session, **options) as response:
        await response.read()
        return response.headers.get("x-backstay-routing")


async def test_a_short_outage_diverts_hundreds_of_sessions_and_pins_none(start, a):
    proxy, sessions = await start(), [str(number) for number in range(200)]
    a.script(Status(503), repeat=True)
    assert [await routing(proxy, each) for each in sessions[:5]] == ["rescued"] * 5
    for _ in range(4):
        assert set(await asyncio.gather(*(routing(proxy, it) for it in sessions))) == {"diverted"}
    assert (len(a.requests), await proxy.metric("target_up", target="a")) == (5, 0)

    a.script()
    proxy.clock.now += 15
    assert await routing(proxy, "trial") == "primary"
    assert set(await asyncio.gather(*(routing(proxy, it) for it in sessions))) == {"primary"}
    assert (await proxy.metric("pins_total"), await proxy.metric("target_up", target="a")) == (0, 1)
    changes = [line["event"] for line in proxy.process.log if line["event"].startswith("target.")]
    assert changes == ["target.down", "target.up"]


async def test_there_is_one_trial_at_a_time_and_a_failed_one_starts_a_new_cooldown(start, a):
    gate = asyncio.Event()
    a.script(Status(503), Silence(), Reply(fault="error", gate=gate))
    proxy = await start(breaker={"failures": 1})
    await routing(proxy)
    proxy.clock.now += 15
    for number in (2, 3):
        trial = asyncio.create_task(routing(proxy, "trial"))
        await a.until(lambda number=number: len(a.requests) == number)
        assert await routing(proxy) == "diverted"
        await proxy.act("cancel", "trial") if number == 2 else gate.set()
        await trial
    proxy.clock.now += 14
    assert await routing(proxy) == "diverted"
    proxy.clock.now += 1
    assert await routing(proxy) == "primary"


@pytest.mark.parametrize("ends", ["during the outage", "after it"])
async def test_a_request_from_before_an_outage_does_not_prolong_it(start, a, ends):
    gate = asyncio.Event()
    a.script(Reply(fault="error", gate=gate), Status(503))
    proxy = await start(breaker={"failures": 1})
    straggler = asyncio.create_task(routing(proxy, "straggler"))
    await a.until(lambda: a.requests)
    await routing(proxy)
    proxy.clock.now += 15
    if ends == "after it":
        assert await routing(proxy) == "primary"
    gate.set()
    assert (await straggler, await routing(proxy)) == ("rescued", "primary")


async def test_a_trial_that_streams_on_does_not_block_the_next_outages_trial(start, a):
    a.script(Status(503), Reply(fault="hang", after=1), Status(503))
    proxy = await start(breaker={"failures": 1})
    await routing(proxy)
    proxy.clock.now += 15
    async with proxy.post(CHAT, session="trial"):
        assert await routing(proxy) == "rescued"
        proxy.clock.now += 15
        assert await routing(proxy) == "primary"


async def test_an_open_target_is_still_tried_last(start, a, b):
    a.script(Status(503))
    b.script(Reply(), Status(503))
    proxy = await start(breaker={"failures": 1})
    await routing(proxy)
    assert await routing(proxy) == "primary"
    assert results(await proxy.turn(2)) == [("b", "server"), ("a", "ok")]


async def test_streams_that_keep_breaking_open_it(start, a):
    a.script(Reply(fault="close", after=2), repeat=True)
    proxy = await start()
    assert [await routing(proxy, each) for each in "uvwxyz"] == ["primary"] * 5 + ["diverted"]


@pytest.mark.parametrize(
    ("step", "config"),
    [
        (Status(400), {}),
        (Status(503), {"breaker": None}),
        (
            Status(402),
            {"provider_a": {"forward_auth": True, "api_key": None}},
        ),
    ],
    ids=["bad requests", "turned off", "the caller's own credit"],
)
async def test_these_failures_open_nothing(start, a, step, config):
    a.script(*[step] * 6)
    proxy = await start(**config)
    assert [await routing(proxy, each) for each in "tuvwxyz"][-1] == "primary"


async def test_health_is_by_provider_and_model_across_routes(start, a):
    def route(name, model):
        return {"model": name, "targets": [{"provider": "a", "model": model}, {"provider": "b"}]}

    a.script(Status(503))
    routes = [route("one", "big"), route("two", "big"), route("three", "small")]
    proxy = await start(routes=routes, breaker={"failures": 1})
    answers = [await routing(proxy, model=each["model"]) for each in routes]
    assert answers == ["rescued", "diverted", "primary"]


@pytest.mark.parametrize(("header", "rest"), [("120", 120), ("1e300", 600), ("soon", 0), ("-5", 0)])
async def test_a_long_retry_after_rests_a_target_within_reason(start, a, header, rest):
    a.script(Status(429, headers={"retry-after": header}))
    proxy = await start()
    await routing(proxy)
    proxy.clock.now += max(rest - 1, 0)
    assert await routing(proxy) == ("diverted" if rest else "primary")
    proxy.clock.now += 1
    assert await routing(proxy) == "primary"


@pytest.mark.parametrize(("header", "told"), [("1e300", "3600"), ("soon", None)])
async def test_an_absurd_retry_after_does_not_reach_the_client(start, a, b, header, told):
    for each in (a, b):
        each.script(Status(429, headers={"retry-after": header}))
    assert (await (await start()).post(CHAT)).headers.get("retry-after") == told


async def test_a_full_provider_diverts_and_all_full_is_a_503(start, a, b):
    gate = asyncio.Event()
    for each in (a, b):
        each.script(Reply(after=1, gate=gate))
    proxy = await start(provider_a={"concurrent": 1}, provider_b={"concurrent": 1})
    first, second, third = [await proxy.post(CHAT) for _ in range(3)]
    assert [it.headers["x-backstay-routing"] for it in (first, second)] == ["primary", "diverted"]
    assert (third.status, "`concurrent`" in await third.text()) == (503, True)
    gate.set()
    await proxy.turn(3)
    assert (await proxy.ask(CHAT)).text == FROM_A


async def test_retries_add_a_fifth_at_most_and_never_stop_a_fallback(start, a, b):
    for each in (a, b):
        each.script(Status(503), repeat=True)
    proxy = await start(retry={"attempts": 3, "backoff": 0}, breaker=None)
    for number in range(100):
        await routing(proxy, str(number))
    assert len(a.requests) == len(b.requests) == 100 + 10 + 20
    proxy.clock.now += 10
    await routing(proxy)
    assert len(a.requests) == 133


def pool(**weights):
    members = [{"provider": name, "weight": weight} for name, weight in weights.items()]
    providers = {name: {"base_url": "127.0.0.1:1"} for name in weights}
    routes = [{"model": "m", "targets": [{"pool": members}]}]
    route = parse_config({"providers": providers, "routes": routes}).routes[0]
    return [order_for(route, str(number))[0].name for number in range(6000)]


def test_a_pool_follows_its_weights_and_a_removal_moves_only_that_members_sessions():
    before, after = pool(x=3, y=2, z=1), pool(y=2, x=3)
    assert Counter(before) == pytest.approx({"x": 3000, "y": 2000, "z": 1000}, rel=0.06)
    assert all(old in (new, "z") for old, new in zip(before, after, strict=True))


def test_a_removal_that_changes_another_members_default_name_moves_no_more():
    def homes(*members):
        providers = {name: {"base_url": "127.0.0.1:1"} for name in "xy"}
        routes = [{"model": "m", "targets": [{"pool": members}]}]
        route = parse_config({"providers": providers, "routes": routes}).routes[0]
        return [order_for(route, str(number))[0].model for number in range(100)]

    kept = {"provider": "x", "model": "big"}, {"provider": "y", "model": "other"}
    before, after = homes(*kept, {"provider": "x", "model": "small"}), homes(*kept)
    assert all(old in (new, "small") for old, new in zip(before, after, strict=True))


async def test_a_sessions_first_member_is_its_primary(start, a, b):
    proxy = await start(route={"targets": [{"pool": [{"provider": "a"}, {"provider": "b"}]}]})
    homes = {}
    for session in "stuvwxyz" * 2:
        said = await proxy.ask(CHAT, session=session)
        assert (said["routing"], homes.setdefault(session, said["target"])) == (
            "primary",
            said["target"],
        )
    b.script(Status(503))
    said = await proxy.ask(CHAT, session=next(key for key, home in homes.items() if home == "b"))
    assert (said["routing"], said["target"], set(homes.values())) == ("rescued", "a", {"a", "b"})


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("targets: [{pool: [{provider: ollama, weight: 0}]}]", r"pool\[0\].weight: must be above"),
        ("targets: [{pool: [{provider: ollama, weight: -1}]}]", "weight: must be above"),
        ("targets: [{pool: [{provider: ollama, wieght: 1}]}]", "did you mean weight"),
        ("targets: [{pool: []}]", "pool: is empty"),
        ("targets: [{provider: ollama, weight: 2}]", "weight: unknown key"),
        ("hedge_after: 1s\n    targets: [{provider: ollama}]", "hedge_after: can never fire"),
        (
            "hedge_after: 2m\n    targets: [{provider: ollama}, {provider: vllm}]",
            "first_token ends",
        ),
        ("delivery: hole\n    targets: [{provider: ollama}]", "did you mean whole"),
    ],
)
def test_a_route_that_cannot_work_fails_the_check_with_its_line(tmp_path, lines, words):
    text = f"providers: {{ollama: , vllm: }}\nroutes:\n  - model: m\n    {lines}\n"
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ConfigError, match=f"c.yaml:4: .*{words}"):
        load_config(tmp_path / "c.yaml")
