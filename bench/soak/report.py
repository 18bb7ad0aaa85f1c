"""What the soak prints."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import groupby

import psutil  # type: ignore[import-untyped]

from bench.soak.check import Checker
from bench.soak.plan import Plan
from bench.soak.records import Round

_SHOWN_OF_A_KIND = 10


def progress(checker: Checker, played: Round, seconds: float) -> str:
    census = played.census
    assert census
    return (
        f"{seconds:4.0f} s {checker.requests:>8,} requests  "
        f"{census.rss / 2**20:.1f} MiB  {census.blocks:,} blocks  "
        f"{len(census.descriptors)} descriptors  "
        f"{len(census.tasks)} tasks  {len(checker.violations)} violations"
    )


def summary(checker: Checker) -> str:
    lines = [""]
    for group, kinds in groupby(
        sorted({*checker.required, *checker.seen}), key=lambda kind: kind[0]
    ):
        lines.append(f"{group}: {', '.join(f'{it[1]} {checker.seen[it]:,}' for it in kinds)}")
    exact, bounded = checker.metrics.exact, checker.metrics.bounded
    lines.append(f"\nMetrics: {exact:,} counts compared exactly, and {bounded:,} within bounds.")
    if growth := checker.growth:
        lines.append(f"Memory: {growth}.")
    return "\n".join(lines)


def cost(requests: int, seconds: float) -> str:
    """While the replicas still run. It lacks PostgreSQL, which is no child."""
    used, running = os.times(), psutil.Process().children(recursive=True)
    own, children = used.user + used.system, used.children_user + used.children_system
    for child in running:
        with suppress(psutil.NoSuchProcess):
            children += sum(child.cpu_times()[:4])
    return (
        f"Cost: {requests / seconds:.0f} requests a second, each of {own / requests * 1000:.1f} ms "
        f"of CPU in the soak and {children / requests * 1000:.1f} ms in its children."
    )


def verdict(checker: Checker, plan: Plan, plants: Sequence[str]) -> str:
    again = f"python -m bench.soak --seed {plan.seed} --requests {plan.requests}"
    again += "".join(f" --plant {name}" for name in plants)
    again += " --fleet" * plan.fleet + " --calm" * plan.calm
    lines, counts = [], Counter[str]()
    for each in checker.violations:
        counts[each.kind] += 1
        if counts[each.kind] > _SHOWN_OF_A_KIND:
            continue
        if each.request is None:
            lines.append(f"{each.kind}: {each.what}\n    {again}")
        else:
            where = f"request {each.request} of seed {plan.seed}"
            lines.append(f"{each.kind}: {where}: {each.what}\n    {again} --replay {each.request}")
    found = ", ".join(f"{kind} {count}" for kind, count in sorted(counts.items()))
    return "\n".join([*lines, f"FAILED: {found}" if found else "Passed."])


def transcripts(played: Round, requests: Collection[int | None]) -> str:
    """All that was written down about the stories of these requests."""
    lines: list[object] = []
    for story in played.stories:
        if not any(record.request.number in requests for record in story.records):
            continue
        for record in story.records:
            lines += ["", record.request, *record.arrivals, *record.rulings]
            lines.append(
                f"{record.place}: {record.began} to {record.ended}, {record.end}: {record.status}"
            )
            lines += [record.headers, *record.chunks]
            if logged := record.headers.get("x-backstay-request-id"):
                lines += re.findall(f".*{logged}.*", played.log.decode(errors="replace"))
        lines += [*story.orders, *played.upheavals]
    return "".join(f"{line}\n" for line in lines)
