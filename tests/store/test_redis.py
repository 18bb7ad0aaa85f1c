"""What only a store on Redis does."""

import asyncio

import pytest
import trustme
from msgspec.structs import replace

from proxy.core.approval import Decision
from proxy.core.failure import ProxyError
from proxy.core.ledger import Charge, Claim, Period
from proxy.core.session import Rescue
from proxy.core.turn import Turn
from proxy.core.usage import Usage
from proxy.simulator import Answer, Call, Reply
from proxy.store import StoreError
from proxy.store.redis import connection
from tests.support.formats import CHAT
from tests.support.servers import RedisServer, eventually, free_port, redis_cluster

RESCUE = Rescue("b", by_primary=False, pinned_to=None)
PASSWORD = "p@ss/w0rd"
IN_URL = "p%40ss%2Fw0rd"


@pytest.fixture
def state(redis):
    return redis.url


async def until_up(store, up=True):
    async def check():
        return store.up == up

    await eventually(check)


async def refusal_of(opening):
    with pytest.raises(StoreError) as refused:
        async with opening:
            pass
    return str(refused.value)


async def test_it_connects_over_tls_with_a_password_and_says_what_is_wrong(opened, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    pem = tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    options = ("--tls-cert-file", pem, "--tls-key-file", pem, "--tls-auth-clients", "no")
    async with RedisServer(tmp_path, *options, "--requirepass", PASSWORD, tls=True) as server:
        address = f"127.0.0.1:{server.port}/2"
        async with opened(state=f"rediss://:{IN_URL}@{address}?ca_file={ca}") as store:
            assert await store.record_rescue("s", "main", RESCUE) == 1
            assert store.up
        for url, words in {
            f"rediss://:{IN_URL}x@{address}?ca_file={ca}": "refused the user name or password",
            f"rediss://{address}?ca_file={ca}": "refused the user name or password",
            f"rediss://:{IN_URL}@{address}": "certificate verify failed",
            f"redis://:{IN_URL}@127.0.0.1:{free_port()}": "cannot be used",
        }.items():
            message = await refusal_of(opened(state=url))
            assert words in message
            assert "w0rd" not in message


async def test_a_newer_format_is_refused_and_left_untouched(opened, redis):
    await redis.ask("SET", "{backstay}:format", 2)
    assert "newer backstay" in await refusal_of(opened())
    assert await redis.ask("KEYS", "*") == [b"{backstay}:format"]
    assert await redis.ask("GET", "{backstay}:format") == b"2"


async def test_any_node_of_a_cluster_leads_to_the_state(opened, tmp_path):
    async with redis_cluster(tmp_path) as nodes:
        async with opened(state=nodes[0].url) as store:
            await store.stop("root")
        async with opened(state=nodes[-1].url) as store:
            assert (await store.admit("child", "root", None)).stopped


async def test_a_request_waits_for_one_step(opened, redis):
    async with opened() as store:
        await redis.ask("CONFIG", "SET", "slowlog-log-slower-than", 0)
        await store.admit("s", "parent", "red", Claim("1", "red", 9, 9, 9, 9.0, Period.DAY))
        await store.pin_state("s", "main")
        await store.take_break("s", "main")
        logged = [entry[3] for entry in await redis.ask("SLOWLOG", "GET", 128)]
        assert {it[5] for it in logged if it[0] == b"EVALSHA"} - {b"sync", b"sync_ledger"} == {
            b"admit"
        }


async def test_only_turns_and_the_counts_of_a_minute_expire(opened, redis):
    async with opened() as store:
        await store.admit("s", "parent", "red", Claim("1", "red", 9, 9, 9, 9.0, Period.DAY))
        store.end_turn("s", Turn("t", "messages", 0.0))
        store.ledger.charge(Charge("red", "main", "a", Usage(1), 1))
        await store.stop("halted")
    expiring = [it for it in await redis.ask("KEYS", "*:1:*") if await redis.ask("TTL", it) != -1]
    names = {each.decode().removeprefix("{backstay}:1:") for each in expiring}
    assert names == {"turns:s", "requests:red"}


async def test_alone_a_replica_keeps_pins_stops_and_budgets_and_then_restores(opened, redis):
    budget = Claim("1", "red", usd=2.0, per=Period.DAY)
    async with opened(sticky={"threshold": 1}) as store:
        async with opened() as other:
            await other.admit("child", "root", None)
            await other.stop("root")
            other.ledger.charge(Charge("red", "main", "a", Usage(), 1))
        await store.record_rescue("s", "main", RESCUE)
        await store.admit("s", None, "red", budget)
        await store.stop_client("blue")

        await redis.kill()
        await until_up(store, False)
        assert (await store.pin_state("s", "main")).pinned_to == "b"
        assert (await store.admit("grandchild", "child", None)).stopped
        assert (await store.admit("s", None, "red", budget)).refusal is None
        store.ledger.charge(Charge("red", "main", "a", Usage(), 1))
        assert (await store.admit("s", None, "red", budget)).refusal.limit == "budget"
        store.end_turn("s", Turn("meanwhile", "messages", 0.0))
        with pytest.raises(StoreError):
            await store.resume("root")

        await redis.start()
        await until_up(store)
        async with opened() as newcomer:
            assert (await newcomer.admit("child", None, None)).stopped
            assert [turn.id for turn in await newcomer.turns("s", 9)] == ["meanwhile"]
            assert await newcomer.stopped_clients() == ["blue"]
            assert await newcomer.ledger.spent("red", Period.DAY) == 2


async def test_a_parent_first_named_during_an_outage_counts_then_and_afterwards(opened, redis):
    async with opened() as store:
        await store.stop("halted")
        await redis.kill()
        await until_up(store, False)
        assert (await store.admit("late", "halted", None)).stopped
        assert (await store.admit("late", None, None)).stopped
        for child, parent in [("child", "root"), ("child", "other"), ("root", "child")]:
            assert not (await store.admit(child, parent, None)).stopped

        await redis.start()
        await until_up(store)
        async with opened() as newcomer:
            assert (await newcomer.admit("late", None, None)).stopped
            assert (await newcomer.summary("root")).parent is None
            await newcomer.stop("root")
            assert (await newcomer.admit("child", None, None)).stopped


async def test_after_a_freeze_a_charge_counts_once_and_a_failed_action_not_at_all(opened, redis):
    async with opened() as store:
        await store.stop("s")
        await redis.freeze()
        store.ledger.charge(Charge("red", "main", "a", Usage(), 1))
        with pytest.raises(StoreError, match="not responding"):
            await store.resume("s")
        await redis.thaw()
        await until_up(store)
        assert await store.ledger.spent("red", Period.DAY) == 1
        assert (await store.admit("s", None, None)).stopped


async def test_a_server_that_is_emptied_while_it_runs_lifts_no_stop(opened, redis):
    async with opened() as store:
        await store.stop("s")
        await redis.ask("FLUSHALL")
        assert (await store.admit("s", None, None)).stopped
        await until_up(store)
        assert (await store.summary("s")).stop


async def test_a_pin_ends_when_its_target_leaves_the_config(opened):
    async with opened(sticky={"threshold": 1}) as store:
        await store.record_rescue("s", "main", RESCUE)
    async with opened("ac") as store:
        assert (await store.pin_state("s", "main")).pin is None


async def test_a_family_cannot_grow_past_its_bound_from_below(opened):
    async with opened() as store:
        for number in range(256):
            await store.admit(str(number), str(number + 1), None)
        with pytest.raises(ProxyError, match="256 generations"):
            await store.admit("256", "257", None)


async def test_a_child_with_a_request_in_flight_is_not_forgotten_to_make_room(opened):
    async with opened(sessions={"max": 1}) as store:
        await store.admit("child", "root", None)
        for session in "xyz":
            await store.admit(session, None, None)
        await store.stop("root")
        assert (await store.summary("child")).stop.session == "root"


async def test_nothing_queues_behind_the_writes_that_an_outage_held_up(opened, redis):
    async with opened() as store:
        await redis.kill()
        await until_up(store, False)
        store.end_turn("s", Turn("meanwhile", "messages", 0.0))
        await redis.start()
        while not store.up:
            with pytest.raises(StoreError):
                await store.summary("s")
            await asyncio.sleep(0)
        assert [turn.id for turn in await store.turns("s", 9)] == ["meanwhile"]


async def test_a_server_that_answers_but_falls_ever_further_behind_is_down(monkeypatch):
    class Slow:
        async def read_response(self):
            await asyncio.sleep(0.002)

    def ask_twice(_=None):
        for _ in range(2):
            line.send(("PING",), ask_twice)

    monkeypatch.setattr(connection, "REPLY_TIMEOUT", 0.05)
    line = connection.Pipeline(Slow())
    ask_twice()
    reading = asyncio.create_task(line.read())
    with pytest.raises(TimeoutError):
        await line.watch()
    reading.cancel()


async def test_a_call_that_was_taken_down_while_its_replica_stalled_is_denied(start, a, redis):
    proxy = await start(state=redis.url, approvals={"presets": ["shell"]})
    a.script(Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"}, "held-call")])))
    asking = asyncio.create_task(proxy.text(CHAT))
    approval = await proxy.held()

    async def taken_down():
        await redis.ask("DEL", "{backstay}:1:holding")  # As when its lease runs out.
        return not (await proxy.get("approvals"))["data"]

    await eventually(taken_down)
    assert "denied" in await asking
    assert await proxy.decide(approval, "once") == 409


@pytest.mark.parametrize(
    ("applied", "told", "status"),
    [("once", True, 200), ("once", False, 503), ("deny", True, 409)],
)
async def test_an_unacknowledged_decision_gets_409_only_if_another_stood(
    start, a, redis, monkeypatch, applied, told, status
):
    async def die_before_answering(approvals, _ticket, decide, ruling):
        if not told:
            approvals.take_down = lambda id_, _: approvals.holding.pop(id_)
        await decide(replace(ruling, decision=Decision(applied)))
        await redis.ask("DEL", "{backstay}:1:holding")  # As when its lease runs out.
        await approvals.pending()

    monkeypatch.setattr("proxy.store.redis.approvals.RedisApprovals._answer", die_before_answering)
    monkeypatch.setattr("proxy.store.redis.approvals._ANSWER_SECONDS", 2)
    one, two = [await start(state=redis.url, approvals={"presets": ["shell"]}) for _ in range(2)]
    a.script(Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"}, "held-call")])))
    asking = asyncio.create_task(one.text(CHAT))

    assert await two.decide(await one.held(), "once") == status
    assert ("held-call" in await asking) == (applied == "once")


async def test_a_place_given_back_during_an_outage_is_free_after_it(opened, redis):
    first, second = (Claim(each, "red", concurrent=1) for each in "12")
    async with opened() as store:
        await store.admit(None, None, "red", first)
        await redis.ask("CLIENT", "KILL", "TYPE", "pubsub")
        await until_up(store, False)
        store.ledger.release(first)
        await until_up(store)
        assert (await store.admit(None, None, "red", second)).refusal is None
