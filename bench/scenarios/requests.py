"""The cost of a request with a short answer."""

import asyncio
import secrets
import time
from dataclasses import replace

from bench import payloads
from bench.errors import BenchError
from bench.gateways import (
    BACKSTAY,
    FORGETFUL,
    GATED,
    ON_REDIS,
    ONE_WORKER,
    RELAY,
    RENAMING,
    TWO_WORKERS,
    UNGUARDED,
)
from bench.payloads import CHAT
from bench.rig import CONCURRENCY, Rig
from bench.scenarios.base import Scenario
from proxy.simulator import Raw, Seen, Step

_WORDS = 5


def per_request(
    kilobytes: int,
    *,
    turns: int,
    stream: bool,
    named: bool,
    target: float | None = None,
    line: str = payloads.PROSE,
) -> Scenario:
    """Each worker sends `turns` requests: of one named session, or each of a new inferred one."""

    async def measure(rig: Rig) -> float:
        models: set[str] = set()
        answer = _script(rig, models, stream=stream)

        async def worker(number: int) -> None:
            for _ in range(turns):
                session = f"agent-{number}" if named else secrets.token_hex(8)
                request = payloads.request(
                    CHAT, session, size=kilobytes * 1000, stream=stream, named=named, line=line
                )
                async with await rig.send(request) as response:
                    rig.verify(await response.read(), answer)

        cpu = await rig.cpu_of(worker)
        if models != {rig.kind.model}:
            raise BenchError(f"{rig.name} asked for {sorted(models)}, not for {rig.kind.model}")
        return cpu / (CONCURRENCY * turns)

    how = "streamed" if stream else "unstreamed"
    session = "session header" if named else "inferred session"
    title = f"CPU per {kilobytes} KB request, {how}, {session}"
    return Scenario(title, "µs", measure, target, at_once=True)


def renamed(kilobytes: int, *, turns: int, named: bool, target: float | None = None) -> Scenario:
    """The target has a model of its own, so the body cannot be passed on as it came."""
    usual = per_request(kilobytes, turns=turns, stream=True, named=named, target=target)
    title = usual.title.replace("streamed", "model renamed")
    return replace(usual, title=title, gateways=(RELAY, RENAMING))


def of_code(kilobytes: int, *, turns: int, target: float) -> Scenario:
    """Code has many brackets and escapes, which prose lacks."""
    usual = per_request(kilobytes, turns=turns, stream=True, named=True, line=payloads.CODE)
    title = f"CPU per {kilobytes} KB request of source code, model renamed"
    return replace(usual, title=title, target=target, gateways=(RELAY, RENAMING))


def of_agents(kilobytes: int, *, turns: int) -> Scenario:
    """Each answer is a tool call, which the gate judges and the next request answers."""

    async def measure(rig: Rig) -> float:
        first = kilobytes * 1000 // payloads.AGENTS_TURN
        run = [payloads.agents_turn(first + number) for number in range(turns)]
        answers = {request.body: Raw([answer]) for request, answer in run}
        rig.provider.script(lambda seen: answers[seen.body], repeat=True)

        async def worker(_: int) -> None:
            session = secrets.token_hex(8)  # To the last round's, these calls would be repeats.
            for request, answer in run:
                headers = {**request.headers, "x-backstay-session": session}
                async with await rig.send(replace(request, headers=headers)) as response:
                    rig.verify(await response.read(), answer)

        return await rig.cpu_of(worker) / (CONCURRENCY * turns)

    title = f"CPU per {kilobytes} KB agent's turn, with thinking and a tool call"
    return Scenario(title, "µs", measure, gateways=(RELAY, GATED), at_once=True)


def on_redis() -> Scenario:
    usual = per_request(1, turns=30, stream=True, named=True)
    return replace(
        usual, title="CPU per 1 KB request, streamed, state in Redis", gateways=(RELAY, ON_REDIS)
    )


def with_two_workers() -> Scenario:
    """The client, the provider and Redis need cores too, so a machine with few shows less."""
    turns = 60

    async def measure(rig: Rig) -> float:
        answer = _script(rig, set(), stream=True)

        async def agent(number: int) -> None:
            request = payloads.request(CHAT, f"agent-{number}")
            for _ in range(turns):
                async with await rig.send(request) as response:
                    rig.verify(await response.read(), answer)

        began = time.perf_counter()
        await asyncio.gather(*map(agent, range(CONCURRENCY)))
        rate = CONCURRENCY * turns / (time.perf_counter() - began)
        await rig.gateway.settled_cpu()  # Else its history would be written in the other's turn.
        return rate

    title = "Throughput of 1 KB requests, streamed, state in Redis"
    return Scenario(title, "/s", measure, gateways=(ONE_WORKER, TWO_WORKERS))


def with_history(*, named: bool, target: float) -> Scenario:
    """Long enough for batches to be written while requests are served."""
    usual = per_request(1, turns=60, stream=False, named=named, target=target)
    title = f"History: {usual.title.replace(', unstreamed', '')}"
    return replace(usual, title=title, gateways=(FORGETFUL, BACKSTAY))


def with_loop_guard(kilobytes: int, *, target: float) -> Scenario:
    usual = of_agents(kilobytes, turns=8)
    title = f"Loop guard: CPU per {kilobytes} KB history of tool calls"
    return replace(usual, title=title, target=target, gateways=(UNGUARDED, BACKSTAY))


def _script(rig: Rig, models: set[str], *, stream: bool) -> bytes:
    """The answer goes in one write, so no pacing is counted. `models` gets those asked for."""
    if stream:
        answer = b"".join(payloads.streamed_answer(CHAT, _WORDS))
        headers = {}
    else:
        answer = payloads.whole_answer(CHAT, _WORDS)
        headers = {"content-type": "application/json", "content-length": str(len(answer))}

    def cue(seen: Seen) -> Step:
        models.add(seen.json["model"])
        return Raw([answer], headers=headers)

    rig.provider.script(cue, repeat=True)
    return answer
