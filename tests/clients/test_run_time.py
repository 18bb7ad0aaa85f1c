"""Clients and keys that are made through the admin API."""

import asyncio
import json
import signal
from contextlib import AsyncExitStack

import pytest

from proxy.simulator import Answer, Reply
from tests.support.formats import CHAT
from tests.support.process import backstay, running
from tests.support.rig import FROM_A, TOKEN, read_until
from tests.support.servers import eventually

KEYED = {"require_keys": True}
PRICED = {"target_a": {"price": {"request": 1}}, "target_b": {"price": {"request": 1}}}
IN_FILE = {"clients": {"red": {"key": "key-red"}}}


@pytest.fixture(params=["memory", "sqlite", "redis"])
def state(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis").url
    return "memory" if request.param == "memory" else str(tmp_path / "state.db")


async def call(proxy, method, path, body=None, *, status=200):
    async with proxy.admin(method, path, json=body) as response:
        assert response.status == status, await response.text()
        return await response.json()


async def refused(proxy, method, path, body=None, *, status):
    return (await call(proxy, method, path, body, status=status))["error"]


async def new_key(proxy, name="team", **terms):
    return await call(proxy, "POST", f"clients/{name}/keys", terms)


async def new_client(proxy, name="team", **settings):
    await call(proxy, "POST", "clients", {"name": name, **settings})
    return await new_key(proxy, name)


def revoke(proxy, key):
    return call(proxy, "DELETE", f"clients/{key['client']}/keys/{key['id']}")


def signed(key):
    return {"authorization": f"Bearer {key['key']}"} if key else {}


async def answer(proxy, key, **options):
    async with proxy.post(CHAT, headers=signed(key), stream=False, **options) as response:
        return response.status, await response.text()


async def status(proxy, key, **options):
    return (await answer(proxy, key, **options))[0]


async def comes_to(proxy, key, expected):
    async def check():
        return await status(proxy, key) == expected

    await eventually(check)


async def stream_under_way(stack, proxy, provider, key):
    provider.script(Reply(Answer("word " * 2000), pace=0.02))
    response = await stack.enter_async_context(proxy.post(CHAT, headers=signed(key)))
    await read_until(response, "word")
    return response


async def is_cut(response):
    return "session_cancelled" in await response.text()


async def reload(proxy, folder, change):
    file, done = folder / "backstay.yaml", len(proxy.lines("config.reloaded"))
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    proxy.process.child.send_signal(signal.SIGHUP)
    await proxy.logged("config.reloaded", done + 1)


async def stop(proxy):
    proxy.process.child.terminate()
    await proxy.process.child.wait()


async def test_keys_overlap_and_each_ends_only_its_own_streams(start, a, state):
    proxy = await start(**KEYED, state=state)
    old, other = await new_client(proxy), await new_client(proxy, "other")
    brief, new = await new_key(proxy, expires_at=proxy.clock.now + 60), await new_key(proxy)
    async with AsyncExitStack() as stack:
        streams = [await stream_under_way(stack, proxy, a, it) for it in (old, brief, new, other)]
        assert (await revoke(proxy, old))["cancelled"] == 1
        assert await is_cut(streams[0])
        assert await proxy.metric("requests_in_flight") == 3
        proxy.clock.now += 60
        assert await is_cut(streams[1])
        assert await proxy.metric("requests_in_flight") == 2

        wrong = await answer(proxy, {"key": "bk-never-given-out"})
        assert wrong[0] == 401
        assert await answer(proxy, old) == await answer(proxy, brief) == wrong
        listed = {it["id"]: it for it in (await proxy.get("clients/team/keys"))["data"]}
        assert {id: it["expired"] for id, it in listed.items()} == {
            brief["id"]: True,
            new["id"]: False,
        }
        assert listed[new["id"]]["last_used_at"] == proxy.clock.now - 60

        assert (await call(proxy, "DELETE", "clients/team"))["cancelled"] == 1
        assert await is_cut(streams[2])
        assert await proxy.metric("requests_in_flight") == 1
    await call(proxy, "POST", "clients", {"name": "team"})
    assert await answer(proxy, new) == wrong
    await revoke(proxy, other)
    assert await status(proxy, None) == 401


async def test_limits_budgets_and_stops_hold_and_follow_a_change(start, state):
    proxy = await start(**KEYED, **PRICED, state=state)
    key = await new_client(
        proxy,
        limits={"requests_per_minute": 1, "concurrent": 5},
        budget={"usd": 2, "per": "day"},
        session_budget={"usd": 1},
    )
    assert [await status(proxy, key), await status(proxy, key, session="t")] == [200, 429]
    changed = await call(proxy, "PATCH", "clients/team", {"limits": {"requests_per_minute": None}})
    assert (changed["limits"], changed["budget"]["spent"]) == ({"concurrent": 5}, 1)
    assert "This session" in (await answer(proxy, key))[1]
    assert await status(proxy, key, session="t") == 200
    assert "This client has spent" in (await answer(proxy, key, session="u"))[1]
    await proxy.logged("budget.exceeded", 3)
    await call(proxy, "PATCH", "clients/team", {"budget": {"usd": 9}, "session_budget": None})
    assert await status(proxy, key) == 200

    assert (await proxy.act("stop", "s"))["id"] == "team:s"
    assert "session_stopped" in (await answer(proxy, key))[1]
    await call(proxy, "POST", "clients/team/stop")
    assert "session_stopped" in (await answer(proxy, key, session="v"))[1]
    assert await proxy.metric("cost_usd_total", client="other") == 3
    assert await proxy.metric("cost_usd_total", client="team") == 0
    assert (await proxy.http.get(f"{proxy.url}/metrics")).status == 401


async def test_what_cannot_be_done_is_refused_with_its_cause(start):
    proxy = await start(**IN_FILE)
    await new_client(proxy)
    for settings, cause in [
        ({"routes": ["mian"]}, "did you mean main?"),
        ({"routes": []}, "routes: is empty"),
        ({"budget": {"usd": 5, "per": "day"}}, "has no known price"),
        ({"budget": {"usd": 5}}, "budget.per: is missing"),
        ({"limits": {"concurent": None}}, "did you mean concurrent?"),
        ({"limits": {"concurrent": 0}}, "at least 1"),
        ({"key": "my-own"}, "unknown field `key`"),
    ]:
        made = await refused(proxy, "POST", "clients", {"name": "x", **settings}, status=400)
        changed = await refused(proxy, "PATCH", "clients/team", settings, status=400)
        assert cause in made["message"]
        assert changed == made
    for name in ("", " ", "a:b", "a/b", "..", "a\nb", "x" * 129, "bk-" + "x" * 43):
        assert (
            "name"
            in (await refused(proxy, "POST", "clients", {"name": name}, status=400))["message"]
        )
    for at in (5, "soon", "2001-01-01", proxy.clock.now * 1000):
        await refused(proxy, "POST", "clients/team/keys", {"expires_at": at}, status=400)
    for method, path, body, code in [
        ("POST", "clients", {"name": "team"}, "client_exists"),
        ("POST", "clients", {"name": "red"}, "client_exists"),
        ("PATCH", "clients/red", {}, "client_read_only"),
        ("DELETE", "clients/red", None, "client_read_only"),
        ("POST", "clients/red/keys", {}, "client_read_only"),
    ]:
        assert (await refused(proxy, method, path, body, status=409))["code"] == code
    others = await new_client(proxy, "other")
    await refused(proxy, "DELETE", f"clients/team/keys/{others['id']}", status=404)
    await refused(proxy, "POST", "clients/nobody/keys", status=404)

    first = await proxy.get("clients?limit=2")
    rest = await proxy.get(f"clients?cursor={first['next']}")
    assert [it["name"] for it in first["data"] + rest["data"]] == ["red", "other", "team"]
    opened = await start()
    error = await refused(opened, "POST", "clients", {"name": "x"}, status=409)
    assert error["code"] == "keys_not_required"


async def test_a_key_reaches_no_provider_even_once_it_is_revoked(start, a):
    proxy = await start(**KEYED, provider_a={"forward_auth": True, "api_key": None})
    old, new = await new_client(proxy), await new_key(proxy)
    await revoke(proxy, old)
    for key in (old, new):
        headers = {"x-backstay-key": new["key"], "x-api-key": "their-own", **signed(key)}
        assert (await proxy.post(CHAT, headers=headers, stream=False)).status == 200
    sent = str([dict(it.headers) for it in a.requests])
    assert (sent.count("their-own"), sent.count("bk-")) == (2, 0)


async def test_a_change_of_the_file_opens_nothing(launch, tmp_path):
    proxy = await launch(**IN_FILE)
    key = await new_client(proxy)
    await reload(proxy, tmp_path, {"clients": {"team": {"key": "key-team"}}})
    assert [await status(proxy, it) for it in (key, {"key": "key-team"})] == [401, 200]
    assert (await proxy.get("clients/team"))["hides_stored"]
    await proxy.logged("clients.hidden")

    await reload(proxy, tmp_path, {"clients": {}})
    assert [await status(proxy, it) for it in (None, key)] == [401, 200]
    await stop(proxy)
    proxy = await launch()
    assert (await proxy.get("clients/team/keys"))["data"][0]["last_used_at"]
    assert [await status(proxy, it) for it in (None, key)] == [401, 200]
    await refused(proxy, "DELETE", "clients/team", status=409)
    await revoke(proxy, key)
    await proxy.process.kill()
    proxy = await launch()
    assert [await status(proxy, it) for it in (None, key)] == [401, 401]


async def test_a_reload_that_would_shut_out_a_budgeted_client_is_refused(launch, tmp_path):
    proxy = await launch(**KEYED, **PRICED)
    key = await new_client(proxy, budget={"usd": 5, "per": "day"})
    await new_client(proxy, "narrow", routes=["main"])
    file = tmp_path / "backstay.yaml"
    config = json.loads(file.read_text())
    config["routes"][0]["name"] = "renamed"
    await reload(proxy, tmp_path, config)
    assert "narrow.routes[0]: no route" in (await proxy.logged("clients.unfit"))[0]["problems"][0]

    del config["routes"][0]["targets"][1]["price"]
    file.write_text(json.dumps(config))
    cause = "clients.team.budget: target b of route renamed has no known price"
    assert cause in (await refused(proxy, "POST", "reload", status=400))["message"]
    assert await status(proxy, key) == 200
    await stop(proxy)
    async with running(None, tmp_path) as process:
        assert cause in str(await process.logged("clients.unfit"))


async def test_the_commands_leave_a_record_and_no_key(launch, tmp_path):
    proxy = await launch(**KEYED, **PRICED)

    async def run(line, code=0):
        env = {"BACKSTAY_URL": proxy.url, "BACKSTAY_ADMIN_TOKEN": TOKEN}
        done = await backstay(*line.split(), folder=tmp_path, env=env)
        assert done.code == code, done.err
        return done.out + done.err * bool(code)

    await run("clients create team --routes main --concurrent 3 --budget 5 --per week")
    key = (await run("keys create team --expires 30d")).strip()
    assert (await proxy.ask(CHAT, key=key)).text == FROM_A
    await run("clients update team --budget 7 --unset concurrent")
    assert (await run("clients list")).splitlines()[1].split() == [
        *("team", "api", "1", "$1.00", "of", "$7.00", "a", "week", "-", "main")
    ]
    key_id, *rest = (await run("keys list team")).splitlines()[1].split()
    assert "ago" in rest
    assert "no key with this id" in await run(f"keys revoke team {key}", 1)
    await run(f"keys revoke team {key_id}")
    await run("clients delete team")

    trail = [it["data"] for it in (await proxy.get("audit?client=team&type=admin.*"))["data"]]
    assert [(it["action"], it["params"].get("key_id")) for it in reversed(trail)] == [
        ("create_client", None),
        ("create_key", key_id),
        ("change_client", None),
        ("revoke_key", None),
        ("revoke_key", key_id),
        ("delete_client", None),
    ]
    for method, path, body, code in [
        ("DELETE", f"clients/{key}/keys/{key_id}", None, 404),
        ("POST", f"providers/{key}/disable", None, 404),
        ("POST", "clients", {"name": key}, 400),
        ("POST", "clients", {"name": "x", "limits": {key: [key]}}, 400),
    ]:
        await call(proxy, method, path, body, status=code)
    await stop(proxy)
    stored = b"".join(it.read_bytes() for it in tmp_path.rglob("*") if it.is_file())
    assert key_id.encode() in stored
    assert key[3:] not in stored.decode("latin-1") + proxy.process.stderr


@pytest.fixture
def replicas(launch, redis, tmp_path):
    async def both():
        for name in "12":
            (tmp_path / name).mkdir(exist_ok=True)
        starts = (launch(**KEYED, state=redis.url, folder=tmp_path / it) for it in "12")
        return await asyncio.gather(*starts)

    return both


async def test_a_key_revoked_on_one_replica_is_dead_on_both_for_good(replicas, a, redis, tmp_path):
    one, two = await replicas()
    old, new = await new_client(one), await new_key(two)
    await comes_to(two, old, 200)
    async with AsyncExitStack() as stack:
        stream = await stream_under_way(stack, two, a, old)
        await revoke(one, old)
        assert await is_cut(stream)
    assert [await status(two, it) for it in (old, new)] == [401, 200]

    limits = {"concurrent": one, "requests_per_minute": two, "tokens_per_minute": one}
    changes = (
        call(on, "PATCH", "clients/team", {"limits": {it: 10**6}}) for it, on in limits.items()
    )
    await asyncio.gather(*changes)
    assert (await two.get("clients/team"))["limits"].keys() == limits.keys()

    await asyncio.gather(stop(one), stop(two))
    one, two = await replicas()
    assert (await one.get("clients/team/keys"))["data"][0]["last_used_at"]
    assert [await status(on, it) for on in (one, two) for it in (old, new)] == [401, 200] * 2
    await redis.ask("CONFIG", "SET", "rdbcompression", "no")
    await redis.ask("SAVE")
    stored = (tmp_path / "dump.rdb").read_text("latin-1")
    assert old["id"] in stored
    assert old["key"][3:] not in stored
    assert new["key"][3:] not in stored


@pytest.mark.parametrize("snapshot", [False, True], ids=["empty", "older"])
async def test_an_outage_of_redis_loses_no_client_and_revives_no_key(start, redis, snapshot):
    proxy = await start(**KEYED, state=redis.url)
    revoked, deleted = await new_client(proxy), await new_client(proxy, "gone")
    if snapshot:
        await redis.ask("SAVE")
    await revoke(proxy, revoked)
    await call(proxy, "DELETE", "clients/gone")
    later = await new_client(proxy, "later")

    async def statuses(on):
        return [await status(on, it) for it in (revoked, deleted, later, {"key": "unknown"})]

    await redis.kill()
    await proxy.logged("state.failed")
    assert await statuses(proxy) == [401, 401, 200, 401]
    for method, path in [("POST", "later/keys"), ("DELETE", f"later/keys/{later['id']}")]:
        assert "Redis" in (await refused(proxy, method, f"clients/{path}", status=503))["message"]

    await redis.start()
    await proxy.logged("state.recovered")
    fresh = await start(**KEYED, state=redis.url)
    assert (await fresh.get("clients/later/keys"))["data"][0]["last_used_at"]
    assert await statuses(proxy) == await statuses(fresh) == [401, 401, 200, 401]
    assert [it["name"] for it in (await fresh.get("clients"))["data"]] == ["later", "team"]


async def test_a_replica_that_was_away_revives_no_key_however_old_its_marker(start, redis):
    await redis.ask("ACL", "SETUSER", "away", "on", ">secret", "~*", "&*", "+@all")
    one = await start(**KEYED, state=redis.url)
    revoked, deleted = await new_client(one), await new_client(one, "gone")
    away = await start(**KEYED, state=redis.url.replace("//", "//away:secret@"))
    await redis.ask("ACL", "SETUSER", "away", "off")
    await redis.ask("CLIENT", "KILL", "USER", "away")
    await away.logged("state.failed")
    await revoke(one, revoked)
    await call(one, "DELETE", "clients/gone")
    one.clock.now = away.clock.now = one.clock.now + 1000 * 86400
    later = await start(**KEYED, state=redis.url)
    await redis.ask("ACL", "SETUSER", "away", "on")
    await away.logged("state.recovered")
    await later.get("clients")  # It returns once this replica has caught up.
    assert [await status(on, it) for on in (away, later) for it in (revoked, deleted)] == [401] * 4
