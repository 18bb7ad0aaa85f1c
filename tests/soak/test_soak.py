"""The soak as a command, against the real process."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from bench.soak.plants import PLANTS
from tests.support.programs import require

pytestmark = pytest.mark.timeout(1200)

# Whether these come about depends on who wins a race, which a busy machine can decide one way.
RACES = ("upload", "backoff", "held", "anytime", "hedge won", "diverted", "hang", "silence")
QUIET_PLANTS = {"metrics", "history", "memory"}


def python(*arguments):
    command, checkout = [sys.executable, *arguments], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=checkout, stdout=subprocess.PIPE, text=True) as child:
        try:
            return child.stdout.read(), child.wait()
        finally:
            child.terminate()  # On which it kills its proxy.


def violations(output):
    return re.findall(r"^([\w-]+): (.*)\n    (python -m bench\.soak .*)", output, re.MULTILINE)


def test_seven_thousand_mixed_requests_and_a_kill_break_no_promise():
    output, _ = python("-m", "bench.soak", "--requests", "7000", "--patience", "60")

    assert re.search(r"7,0\d\d requests  life 2 .*\n(.*\n)+Memory: ", output), output
    assert re.search(r"^(Passed\.|FAILED: untested \d)\n\Z", output, re.MULTILINE), output
    for kind, what, _ in violations(output):
        assert kind == "untested" and what.endswith(RACES), output


def test_two_workers_break_no_promise_while_one_is_killed_again_and_again():
    require("redis-server")
    output, _ = python("-m", "bench.soak", "--workers=2", "--requests=1000", "--patience=60")

    assert re.search(r"^operator: .*kill -9 [1-9].*\n(.*\n)+Memory: ", output, re.MULTILINE), output
    # In so few requests, a worker is still making its metrics' series.
    assert {kind for kind, _, _ in violations(output)} <= {"untested", "memory"}, output


def caught(plants, patience):
    options = [f"--plant={name}" for name in plants]
    output, status = python(
        "-m", "bench.soak", "--requests=1000", f"--patience={patience}", *options
    )
    assert status == 1
    return {kind: (what, again) for kind, what, again in violations(output) if kind != "untested"}


def test_a_planted_miscount_and_leak_of_memory_are_caught():
    """Apart from the others, since a wrong answer puts the metrics out too."""
    found = caught(QUIET_PLANTS, patience=60)
    assert found.keys() == QUIET_PLANTS, found


def test_each_other_planted_fault_is_caught():
    found = caught(plants := PLANTS.keys() - QUIET_PLANTS, patience=0.5)

    assert found.keys() >= plants
    assert "Event.wait" in found["tasks"][0]
    what, again = found["leaked-call"]
    assert again.endswith(f"--replay {re.match(r'request ([0-9]+) of seed 1: ', what)[1]}")


def test_the_checker_shares_no_code_with_the_proxy():
    output, _ = python("-c", "import sys, bench.soak.check; print(*sys.modules)")

    packages = {name.partition(".")[0] for name in output.split()}
    assert "bench" in packages
    assert not packages & {"proxy", "aiohttp", "msgspec"}
