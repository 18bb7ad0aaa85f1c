"""Requests, faults and an operator's actions in a seeded random order."""

import asyncio
import json
import random
from collections import Counter

import pytest

from proxy.simulator import Drop, Reply, Silence, Status
from tests.support.formats import FORMATS

PARENTS = {"root": "", "child": "root", "grandchild": "child", "other": ""}
STEPS = [Reply(), Reply(pace=0.002), Status(503), Drop(), Silence()] + [
    Reply(fault=fault, after=after) for fault in ("error", "close", "hang") for after in (0, 2)
]


class Machine:
    def __init__(self, proxy, seed):
        self.proxy, self.random = proxy, random.Random(seed)
        self.stopped, self.links = set(), {}
        self.requests = {}
        self.doomed = set()
        """Requests made under a stop: no provider may ever see one."""

    def is_stopped(self, session):
        link = self.links.get(session)
        return session in self.stopped or bool(link and self.is_stopped(link))

    async def request(self, session):
        name, api = f"r{len(self.requests)}", self.random.choice(FORMATS)
        self.links[session] = self.links.get(session) or PARENTS[session]
        options = {"stream": self.random.random() < 0.7, "model": name, "session": session}
        text = self.proxy.text(api, headers={"x-parent-session-id": PARENTS[session]}, **options)
        self.requests[name] = task = asyncio.create_task(text)
        if self.is_stopped(session) or self.is_stopped(PARENTS[session]):
            self.doomed.add(name)
            assert "session_stopped" in await task
        return name

    async def act(self, action, session):
        await self.proxy.act(action, session)
        if action == "stop":
            self.stopped.add(session)
        elif action in ("resume", "delete"):
            self.stopped.discard(session)
        if action == "delete" and (parent := self.links.pop(session, None)):
            self.links = {key: parent if it == session else it for key, it in self.links.items()}


@pytest.mark.parametrize("seed", range(3))
async def test_no_provider_is_called_under_a_stop_and_each_request_ends_once(
    start, a, b, tmp_path, seed
):
    retry = {"attempts": 2, "backoff": "5ms"}
    proxy = await start(retry=retry, state=str(tmp_path / "state.db"))
    machine = Machine(proxy, seed)
    for number, provider in enumerate((a, b)):
        provider.script(*random.Random(seed + number).choices(STEPS, k=97), repeat=True)
    events = await proxy.admin("GET", "events")
    in_flight = {}

    for _ in range(200):
        session = machine.random.choice([*PARENTS])
        action = machine.random.choice(
            ["request"] * 6 + ["cancel", "stop", "resume", "resume", "delete"]
        )
        if action == "request":
            name = await machine.request(session)
            in_flight[name] = session
            await next_event(events, "request.started")
            continue
        await machine.act(action, session)
        finished = {turn["model"] for turn in proxy.lines("request.finished")}
        for name, owner in in_flight.items():
            hit = owner == session and action in ("cancel", "delete")
            if hit or (action == "stop" and machine.is_stopped(owner)):
                assert name in finished
    for session in PARENTS:
        await machine.act("cancel", session)
    await asyncio.gather(*machine.requests.values())

    turns = proxy.lines("request.finished")
    assert Counter(turn["model"] for turn in turns) == Counter(machine.requests.keys())
    assert {turn["outcome"] for turn in turns} >= {"ok", "cancelled", "rejected", "interrupted"}
    for provider in (a, b):
        await provider.until(lambda provider=provider: all(it.done for it in provider.requests))
    called = Counter(seen.json["model"] for seen in a.requests + b.requests)
    assert not machine.doomed & called.keys()
    # Each attempt is on its turn, which is final, so nothing was sent once a request had ended.
    # A pooled connection that is dropped costs one more send.
    assert all(called[turn["model"]] <= 2 * len(turn["attempts"]) for turn in turns)
    assert await proxy.metric("attempts_total") == sum(len(turn["attempts"]) for turn in turns)
    assert await proxy.metric("requests_in_flight") == 0


async def next_event(stream, kind):
    async for line in stream.content:
        if line.startswith(b"data: ") and json.loads(line[6:])["type"] == kind:
            return
