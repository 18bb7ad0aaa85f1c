"""Replicas see each other, reload together, and agree on providers."""

import asyncio
import json
import signal
import sys
import time

from redis.asyncio import Redis

from proxy.app import create_app
from proxy.config import parse_config
from proxy.store.redis.script import PREFIX
from tests.support.formats import CHAT
from tests.support.process import backstay
from tests.support.rig import ADMIN, TOKEN, config_for
from tests.support.servers import eventually


def rewrite(folder, **settings):
    file = folder / "backstay.yaml"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def command(proxy, folder, *arguments):
    env = {"BACKSTAY_URL": proxy.url, "BACKSTAY_ADMIN_TOKEN": TOKEN}
    return backstay(*arguments, folder=folder, env=env)


async def test_a_fleet_reload_says_how_each_fared_and_differences_show(replicas, tmp_path):
    one, two, three = await replicas(3)
    assert await one.metric("replicas_differ") == 0
    rewrite(tmp_path / "replica-0", heartbeat=5)
    rewrite(tmp_path / "replica-1", hartbeat=5)
    rewrite(tmp_path / "replica-2", heartbeat=5)

    async def has_a_silent_one():
        return "silent" in [it["health"] for it in (await one.get("replicas"))["data"]]

    with three.process.frozen():
        await eventually(has_a_silent_one)
        done = await command(one, tmp_path, "reload", "--fleet", "--json")
    fared = {it["replica"]["pid"]: it for it in json.loads(done.out)["replicas"]}
    fared = [fared[each.process.child.pid] for each in (one, two, three)]
    assert [it["result"] for it in fared] == ["reloaded", "refused", "no_answer"]
    assert (done.code, "hartbeat" in fared[1]["error"]) == (1, True)
    await three.logged("config.reloaded")

    assert await two.metric("replicas_differ", what="config") == 1
    status = (await command(two, tmp_path, "status")).out
    assert "Replicas differ in config" in status
    assert fared[1]["replica"]["config_digest"] in status

    two.process.child.send_signal(signal.SIGTERM)
    await two.process.child.wait()
    done = await command(one, tmp_path, "reload", "--fleet")
    assert (done.code, done.out.count("reloaded, config"), done.err) == (0, 2, "")
    assert await one.metric("replicas_differ") == 0


async def test_a_replica_of_an_earlier_release_shows_by_its_listening(start, redis):
    proxy = await start(state=redis.url)
    async with Redis.from_url(redis.url, protocol=2) as client, client.pubsub() as earlier:
        await earlier.subscribe(PREFIX)
        await eventually(lambda: proxy.metric("replicas_differ", what="version"))
        async with proxy.admin("POST", "reload", json={"fleet": True}) as response:
            last = (await response.json())["replicas"][-1]
    assert (last["replica"]["id"], last["result"]) == ("earlier-1", "unsupported")


async def test_a_plain_reload_reaches_the_living_of_its_group(a, b, redis, aiohttp_client):
    config, reread = parse_config(config_for(a, b, state=redis.url)), []

    def app(host, group):
        return create_app(
            config, host=host, group=group, reread=lambda: reread.append(host) or config
        )

    groups = {"one": "g", "two": "g", "three": "h", "four": None}
    first, *_ = [await aiohttp_client(app(*each)) for each in groups.items()]
    dead = await asyncio.create_subprocess_exec(sys.executable, "-c", "")
    await dead.wait()
    worker = {"id": "dead", "health": "ready", "host": "five", "group": "g", "pid": dead.pid}
    await redis.ask("HSET", f"{PREFIX}members", "dead", json.dumps(worker))
    await redis.ask("ZADD", f"{PREFIX}replicas", time.time(), "dead")
    answer = await (await first.post("/admin/reload", headers=ADMIN)).json()
    assert sorted(reread) == sorted(it["replica"]["host"] for it in answer["replicas"])
    assert sorted(reread) == ["one", "two"]


async def test_a_process_with_its_own_store_is_a_fleet_of_one_and_keeps_what_is_disabled(
    launch, tmp_path
):
    proxy = await launch()
    (before,) = (await proxy.get("replicas"))["data"]
    await command(proxy, tmp_path, "providers", "disable", "b")
    done = await command(proxy, tmp_path, "providers", "disable", "a")
    assert "Route main has no enabled target" in done.err
    assert (await command(proxy, tmp_path, "reload", "--fleet")).out.count("reloaded") == 1
    await proxy.process.kill()
    proxy = await launch()
    assert "provider_disabled" in await proxy.text(CHAT)
    assert (await command(proxy, tmp_path, "providers", "list")).out.count("by admin") == 2
    assert (await proxy.get("replicas"))["data"][0]["config_digest"] == before["config_digest"]


async def test_replicas_share_limits_and_keep_a_provider_disabled_when_redis_loses_it(
    replicas, a, redis
):
    fleet = one, two = await replicas(2, provider_a={"limits": {"requests_per_minute": 5}})
    await asyncio.gather(*(fleet[number % 2].text(CHAT) for number in range(20)))
    assert len(a.requests) == 5

    async with one.admin("POST", "providers/b/disable") as response:
        assert response.status == 200
    await eventually(lambda: two.metric("provider_disabled"))
    await redis.kill()
    await redis.start()
    await one.logged("state.recovered")
    (late,) = await replicas(1)
    assert await late.metric("provider_disabled", provider="b") == 1
