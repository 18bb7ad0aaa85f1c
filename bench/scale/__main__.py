"""`python -m bench.scale`. Exits with 1 if a job is over a limit, and with 2 if the run fails."""

import argparse
import asyncio
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.command import exit_status, machine
from bench.errors import BenchError
from bench.rig import set_up
from bench.scale import bystander, history
from bench.scale.jobs import JOBS, ROOMY, Job

_FACTOR = 10
# Runs differ by a third, and a cost that grew with the square of the job would show 100.
_MOST_GROWTH = 1.5 * _FACTOR
_LEAST_MEGABYTES = 5
"""Less than this is lost in what the allocator keeps spare."""
_SECONDS_A_RUN = 600
_WARM_UP = 1000


@dataclass(frozen=True, slots=True)
class Cost:
    cpu: float
    megabytes: float
    stall: float


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.scale", description="Try ten times the size.")
    parser.add_argument("--only", default="", metavar="TEXT", help="the jobs whose title has TEXT")
    only = parser.parse_args().only
    if sys.platform != "linux":
        parser.error("this needs Linux, which records the peak of a process's memory")
    chosen, with_history = [job for job in JOBS if only in job.title], only in history.TITLE
    if not (chosen or with_history):
        parser.error(f"no job's title has '{only}'")
    return exit_status(_run(chosen, with_history=with_history))


async def _run(jobs: Sequence[Job], *, with_history: bool) -> bool:
    print(machine())
    missed = await _compare(jobs) if jobs else 0
    if with_history:
        with TemporaryDirectory(prefix="backstay-scale-") as folder:
            path = await history.filled(Path(folder), history.REQUESTS)
            missed += not await history.measure(path, history.REQUESTS)
    print(f"\nEvery answer was whole. Jobs over a limit: {missed}.")
    return not missed


async def _compare(jobs: Sequence[Job]) -> int:
    """Returns how many are over a limit."""
    print("\n| job | CPU | against a tenth | memory | against a tenth | longest stall |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    missed = 0
    for job in jobs:
        small, large = await _cost(job, job.size // _FACTOR), await _cost(job, job.size)
        cpu, memory = growth(small, large)
        missed += is_over(job, small, large)
        print(
            f"| {job.title.format(job.size)} | {large.cpu:.2f} s | {cpu:.1f} "
            f"| {large.megabytes:,.0f} MB | {memory:.1f} | {large.stall * 1000:,.0f} ms |",
            flush=True,
        )
    return missed


def growth(small: Cost, large: Cost) -> tuple[float, float]:
    """Of CPU and of memory."""
    before, after = (max(each.megabytes, _LEAST_MEGABYTES) for each in (small, large))
    return large.cpu / small.cpu, after / before


def is_over(job: Job, small: Cost, large: Cost) -> bool:
    return max(growth(small, large)) > _MOST_GROWTH or large.stall > job.longest_stall


async def _cost(job: Job, size: int) -> Cost:
    """In a new process. The bystander's requests count too, at about 2% of the time taken."""
    try:
        async with asyncio.timeout(_SECONDS_A_RUN), set_up(ROOMY) as rig:
            await job.run(rig, max(job.size // _WARM_UP, 1))
            cpu, rss = await rig.gateway.settled_cpu(), rig.gateway.rss()
            stall = await bystander.longest_wait(rig.gateway.port, job.run(rig, size))
            cpu = await rig.gateway.settled_cpu() - cpu
            megabytes = (_peak_rss(rig.gateway.pid) - rss) / 1e6
    except TimeoutError:
        raise BenchError(f"'{job.title.format(size)}' took over {_SECONDS_A_RUN} s") from None
    return Cost(cpu, megabytes, stall)


def _peak_rss(pid: int) -> int:
    (kilobytes,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024


if __name__ == "__main__":
    sys.exit(main())
