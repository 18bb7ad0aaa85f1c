"""`python -m bench.soak`: exits with 0 if all is well, 1 if not, and 2 if the run itself fails."""

import argparse
import logging
import sys
import time

from bench.command import exit_status, machine
from bench.soak import report
from bench.soak.check import Checker
from bench.soak.plan import STORY, Plan, Scene
from bench.soak.plants import PLANTS
from bench.soak.stage import staged

_FEWEST = 400


async def soak(options: argparse.Namespace) -> bool:
    plan = Plan(options.seed, options.requests, options.fleet, options.calm)
    checker, began = Checker(fleet=plan.fleet), time.monotonic()
    replaying = options.replay is not None
    print(f"Seed {plan.seed}, on {machine()}")
    async with staged(options.plant, options.patience, fleet=plan.fleet) as stage:
        rounds = [[Scene([plan.story(options.replay // STORY)])]] if replaying else plan.rounds()
        for scenes in rounds:
            played = await stage.play(scenes)
            known = len(checker.violations)
            checker.check(played)
            if replaying:
                print(report.transcripts(played, [options.replay]))
            elif options.transcripts:  # A race may not come out the same way in a replay.
                blamed = {each.request for each in checker.violations[known:]}
                options.transcripts.writelines(f"{it}\n" for it in checker.violations[known:])
                options.transcripts.write(report.transcripts(played, blamed))
            print(report.progress(checker, played, time.monotonic() - began), flush=True)
        print(report.cost(checker.requests, time.monotonic() - began))
    if not replaying:
        checker.conclude()
        print(report.summary(checker))
    print(report.verdict(checker, plan, options.plant))
    return not checker.violations


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description="Try to break it.")
    add = parser.add_argument
    add("--seed", type=int, default=1, metavar="N")
    add("--requests", type=int, default=100_000, metavar="N")
    add("--fleet", action="store_true", help="two replicas on Redis and PostgreSQL")
    add("--calm", action="store_true", help="end or pause no process and no database")
    add("--plant", choices=PLANTS, action="append", default=[], help="a fault to be caught")
    add("--replay", type=int, metavar="N", help="run only this request's session, and show it")
    add("--transcripts", type=argparse.FileType("w", 1), metavar="FILE", help="of the violations")
    add("--patience", type=float, default=20, metavar="SECONDS", help="to wait for idle counts")
    options = parser.parse_args()
    if options.requests < _FEWEST:
        parser.error(f"--requests must be at least {_FEWEST}")
    if not 0 <= (options.replay or 0) < options.requests + _FEWEST:
        parser.error("--replay must be the number of a request")
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # It warns of each write to a peer gone.
    return exit_status(soak(options))


if __name__ == "__main__":
    sys.exit(main())
