"""`python -m bench`. Exits with 1 if a target is missed, and with 2 if the run itself fails."""

import argparse
import sys
from collections.abc import Sequence
from itertools import groupby

from bench import table
from bench.command import exit_status, machine
from bench.gateways import BACKSTAY
from bench.rig import set_up
from bench.rounds import compare
from bench.scenarios import SCENARIOS, Scenario


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench", description="Measure what backstay costs.")
    parser.add_argument("--rounds", type=int, default=5, help="more give steadier figures")
    parser.add_argument(
        "--quick",
        action="store_const",
        const=1,
        dest="rounds",
        help="one round, for a rough figure",
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows whose title has TEXT")
    options = parser.parse_args()
    chosen = [each for each in SCENARIOS if options.only.lower() in each.title.lower()]
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if not chosen:
        parser.error(f"no row's title has '{options.only}'")

    return exit_status(_run(chosen, options.rounds))


async def _run(scenarios: Sequence[Scenario], rounds: int) -> bool:
    print(f"{machine()}, rounds: {rounds}")
    async with set_up(BACKSTAY):
        pass  # This caches the bytecode. Compiling it would count as memory in the first row.
    missed = 0
    for names, rows in groupby(scenarios, lambda row: [each.name for each in row.gateways]):
        print(f"\n{table.head(names)}", flush=True)
        for scenario in rows:
            result = await compare(scenario, rounds)
            print(table.row(result), flush=True)
            missed += result.missed
    if any(scenario.baseline for scenario in scenarios):
        print("\n(*) The first figure is that of SHA-256 alone.")
    print(f"\nEvery answer was whole. Targets missed: {missed}.")
    return not missed


if __name__ == "__main__":
    sys.exit(main())
