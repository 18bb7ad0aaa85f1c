"""How long the admin API takes over a large history, and whether it stalls others meanwhile."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bench.errors import BenchError
from bench.gateways import ADMIN_TOKEN, Gateway, serve
from bench.rig import Rig, set_up
from bench.scale import bystander, past
from bench.table import milliseconds

REQUESTS = 5_000_000
TITLE = f"a history of {REQUESTS:,} requests"

_TRIES = 5
_LONGEST_STALL = 0.1


@dataclass(frozen=True, slots=True)
class Question:
    path: str
    is_right: Callable[[Any], object]
    most_seconds: float = 0.1


async def measure(path: Path, requests: int) -> bool:
    """Prints a table, and returns whether all is within its limit. `path` has been filled."""

    def command(port: int, provider: str, folder: Path) -> list[str]:
        config = {
            "providers": {"a": {"api": "chat", "base_url": provider, "api_key": "none"}},
            "routes": [{"model": "*", "targets": [{"provider": "a"}]}],
            "history": {"store": str(path), "max_size": "100GB", "retention": "40d"},
            "admin": {"token": ADMIN_TOKEN},
        }
        return serve(config, port, folder)

    within, old = [], await asyncio.to_thread(past.early_request, path)

    async def ask_all(rig: Rig) -> None:
        for question in _questions(requests, old):
            times = [await _seconds(rig, question) for _ in range(_TRIES)]
            within.append(median(times) < question.most_seconds)
            cells = map(milliseconds, (times[0], median(times), question.most_seconds))
            print(f"| `{question.path}` | {' | '.join(cells)} |", flush=True)

    print(f"\n| with {requests:,} requests | first | median | limit |")
    print("| --- | ---: | ---: | ---: |")
    async with set_up(Gateway("backstay", command)) as rig:
        stall = await bystander.longest_wait(rig.gateway.port, ask_all(rig))
    print(f"| the longest stall | | {milliseconds(stall)} | {milliseconds(_LONGEST_STALL)} |")
    return all(within) and stall < _LONGEST_STALL


async def filled(folder: Path, requests: int) -> Path:
    await asyncio.to_thread(past.fill, path := folder / "history.db", _a_day(requests), time.time())
    return path


def _a_day(requests: int) -> int:
    return math.ceil(requests / past.DAYS)


def _questions(requests: int, old: str) -> Iterator[Question]:
    a_day = _a_day(requests)
    requests = a_day * past.DAYS

    def has_rows(page: Any) -> object:
        return page["data"]

    def is_whole(usage: Any) -> bool:
        return math.isclose(usage["total"]["usd"], requests * past.USD)

    for name in (old, f"req_{old}"):
        yield Question(f"requests/{name}", lambda it: it["id"] == old)
    yield Question("sessions/team-1:agent-1/report", lambda it: it["requests"] == 100)
    in_run = math.ceil(a_day / past.IN_THE_LONG_RUN)
    yield Question(f"sessions/{past.LONG_RUN}/report", lambda it: it["requests"] == in_run)
    for query in (
        *("", "session=team-1:agent-1", "client=team-3", "route=route-1", "target=fallback"),
        *("outcome=interrupted", "outcome=ok", "routing=rescued", "tag=project=p3", "since=12h"),
        *("until=20d", "client=team-3&outcome=ok&routing=rescued&since=28d"),
    ):
        yield Question(f"requests?{query}", has_rows)
    yield Question("requests?outcome=rejected", lambda it: not it["data"])
    for query in ("", "type=approval.resolved", "client=team-0", "search=build"):
        yield Question(f"audit?{query}", has_rows)
    yield Question("audit?search=nowhere", lambda it: not it["data"])
    yield Question("runs?sort=usd", has_rows)
    yield Question("timeline?since=31d", lambda it: it["total"]["requests"] == requests, 1)
    for by in ("client,model", "day,client,route,target,model,tag"):
        yield Question(f"usage?since=31d&by={by}&limit=1000", is_whole, 1)


async def _seconds(rig: Rig, question: Question) -> float:
    url, began = f"{rig.gateway.url}/admin/{question.path}", time.perf_counter()
    async with rig.client.get(url, headers={"authorization": f"Bearer {ADMIN_TOKEN}"}) as response:
        await response.read()
        seconds = time.perf_counter() - began
        if response.status != 200 or not question.is_right(await response.json()):
            raise BenchError(f"{question.path} was answered {(await response.text())[:300]}")
    return seconds
