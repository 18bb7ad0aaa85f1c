"""The same random steps give the same results from the local store and from Redis."""

import random

import pytest
from msgspec import to_builtins

from proxy.core.failure import ProxyError
from proxy.core.ledger import Amount, Charge, Claim, Period, Reservation
from proxy.core.session import Rescue
from proxy.core.turn import CallStatus, Outcome, ToolCallRecord, Turn
from proxy.core.usage import Usage

CLIENTS = {"x:root": "x", "x:child": "x", "x:grandchild": "x", "y:other": "y", "open": None}
PARENTS = {"x:child": "x:root", "x:grandchild": "x:child"}
RULES = {
    "sticky": {"threshold": 2, "window": 100, "ttl": 300},
    "sessions": {"retention": 10_000, "budget": {"usd": 2}},
    "clients": {name: {"key": name} for name in "xy"},
}


async def step(store, clock, rng, number):
    session, target = rng.choice([*CLIENTS]), rng.choice("ab")
    client, call = CLIENTS[session], f"call{rng.randrange(3)}"
    name = rng.choice(["request"] * 6 + ["operator", "client", "cap", "wait"])
    if name == "wait":
        clock.now += rng.choice([1, 45, 70, 400])
        return await store.sweep()
    if name == "operator":
        action = rng.choice([store.stop, store.resume, store.resume, store.unpin, store.delete])
        return await action(session)
    if name == "cap":
        return await store.set_cap(session, rng.choice([0.0, 1.0, 4.0]))
    if name == "client":
        return await rng.choice([store.stop_client, *[store.resume_client] * 3])("x")

    claim = client and Claim(f"r{number}", client, requests=5, usd=5.0, per=Period.DAY)
    admission = await store.admit(session, PARENTS.get(session), client, claim)
    seen, cut = [admission], False
    turn = Turn(f"t{number}", "messages", clock.now, session, client, outcome=Outcome.REJECTED)
    if not (admission.stopped or admission.refusal):
        store.note_history(session, [call] * rng.randrange(2), [])
        seen.append(pins := await store.pin_state(session, "main"))
        seen.append(await store.take_break(session, "main"))
        if rng.random() < 0.5 and target != (pins.pinned_to or "a"):
            rescue = Rescue(target, target == "a", pins.pinned_to)
            seen.append(await store.record_rescue(session, "main", rescue))
        if cut := rng.random() < 0.3:
            store.note_break(session, "main", target)
        capped = Claim(f"r{number}", client or "", caps=tuple(admission.caps))
        seen.append(await store.ledger.reserve(Reservation(capped, Amount(0.5))))
        used = Usage(number, 1)
        store.ledger.charge(Charge(client, "main", target, used, 0.125, sessions=admission.payers))
        store.ledger.unreserve(capped)
        calls = [ToolCallRecord(f"call{rng.randrange(3)}", "run", CallStatus.DELIVERED)]
        turn.outcome, turn.route = Outcome.OK, "main"
        turn.tool_calls = calls * rng.randrange(2)
    store.end_turn(session, turn, cut=cut)
    if claim:
        store.ledger.release(claim)
    return seen


async def trace(store, clock, seed):
    rng, results = random.Random(seed), []
    for number in range(200):
        clock.now += 1
        try:
            result = await step(store, clock, rng, number)
        except ProxyError as error:
            result = error.code
        after = [(await store.summary(it), await store.turns(it, 3)) for it in CLIENTS]
        totals = await store.pin_counts(), await store.ledger.spent("x", Period.DAY)
        results.append(to_builtins([result, after, totals, [*await store.stopped_clients()]]))
    return [*results, to_builtins([row async for row in store.ledger.usage(0)])]


def leaves(value, path=()):
    if not isinstance(value, dict | list | tuple):
        yield path, value
    else:
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, key))


@pytest.mark.parametrize("seed", range(6))
async def test_both_stores_agree(opened, redis, clock, seed):
    began, traces = clock.now, []
    for settings in ({}, {"state": redis.url}):
        clock.now = began
        async with opened(**RULES, **settings) as store:
            traces.append(await trace(store, clock, seed))
    for number, (local, shared) in enumerate(zip(*traces, strict=True)):
        assert dict(leaves(local)).items() ^ dict(leaves(shared)).items() == set(), f"step {number}"
