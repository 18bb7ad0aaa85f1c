"""`python -m bench.peers`. Exits with 1 if a target is missed, and with 2 if the run fails."""

import argparse
import os
import sys
import time

from bench.command import exit_status, machine
from bench.peers import install, namespace, tables, traffic
from bench.peers.costs import COSTS
from bench.peers.results import Drill, Row
from bench.table import milliseconds

_LATENCY, _DRILL = "Added latency", "Outage drill"
_PARTS = (*(cost.title for cost in COSTS), _LATENCY, _DRILL)


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.peers", description="Compare with peers.")
    parser.add_argument("--quick", action="store_true", help="one round, for a rough figure")
    parser.add_argument("--only", default="", metavar="TEXT", help="the parts whose title has TEXT")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    parts = [title for title in _PARTS if options.only.lower() in title.lower()]
    if not parts:
        parser.error(f"no part's title has '{options.only}'. They are: {'; '.join(_PARTS)}")

    if options.inside:
        return exit_status(_run(parts, quick=options.quick))
    return exit_status(_prepare())


async def _prepare() -> bool:
    """Installing needs the network, so the command then starts again without one."""
    namespace.check()
    install.install()
    namespace.enter([sys.executable, "-m", "bench.peers", *sys.argv[1:], "--inside"])


async def _run(parts: list[str], *, quick: bool) -> bool:
    namespace.raise_loopback()
    began = time.monotonic()

    def tell(title: str, found: str = "done") -> None:
        print(f"{time.monotonic() - began:4.0f} s  {title}: {found}", file=sys.stderr)

    costs: list[Row] = []
    for cost in COSTS:
        if cost.title in parts:
            costs.append(row := await cost.measure(quick=quick))
            tell(row.title, ", ".join(f"{it} {row.shown(it)}" for it in row.figures))
    latency: list[Row] = []
    if _LATENCY in parts:
        latency = await traffic.latency(quick=quick)
        tell(_LATENCY)
    drill = await traffic.drill(quick=quick) if _DRILL in parts else {}

    report = _report(costs, latency, drill)
    missed = sum(verdict.missed for row in costs for verdict in row.verdicts.values())
    print(f"\n{report}\n\nTargets for cost missed: {missed}.")
    if lost := traffic.losses(drill):
        print(f"In the drill, backstay lost by over {milliseconds(traffic.NOISE)}:")
        print("\n".join(f"- {each}" for each in lost))
    elif drill:
        print(f"In the drill, backstay is within {milliseconds(traffic.NOISE)} of the best peer.")
    return not (missed or lost)


def _report(costs: list[Row], latency: list[Row], drill: Drill) -> str:
    load = f"Load average over the last five minutes: {os.getloadavg()[1]:.1f}"
    blocks = [f"{machine()}. {install.versions()}.\n{load}."]
    blocks += [tables.figures(rows) for rows in (costs, latency) if rows]
    if drill:
        blocks += [tables.fates(drill), tables.waits(drill)]
    return "\n\n".join(blocks)


if __name__ == "__main__":
    sys.exit(main())
