"""The soak as a command, against the real process."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from bench.databases import find_initdb
from bench.soak.plan import UPHEAVALS
from bench.soak.plants import PLANTS
from tests.support.programs import require

pytestmark = pytest.mark.timeout(1200)

# Apart from the others, since a wrong answer puts the metrics out too.
FLEET_PLANTS = {
    *("metrics", "history", "memory", "hook", "webhook", "overspent", "revoked-key", "false-409")
}


def python(*arguments):
    command, checkout = [sys.executable, *arguments], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=checkout, stdout=subprocess.PIPE, text=True) as child:
        try:
            return child.stdout.read(), child.wait()
        finally:
            child.terminate()  # On which it kills its proxy.


def violations(output):
    return re.findall(r"^([\w-]+): (.*)\n    (python -m bench\.soak .*)", output, re.MULTILINE)


@pytest.fixture
def databases():
    require("redis-server")
    require(find_initdb() or "initdb")


def soak(*options, plants=()):
    """What it printed, and a violation of each kind. So short a run leaves some things untested."""
    options += tuple(f"--plant={name}" for name in plants)
    size = f"--requests={400 if plants else 800}"
    output, status = python("-m", "bench.soak", size, *options)
    assert "\nMemory: " in output, output
    found = {kind: (what, again) for kind, what, again in violations(output)}
    assert status == bool(found)
    found.pop("untested", None)
    return output, found


def test_one_process_and_a_kill_break_no_promise():
    output, found = soak("--patience=60")

    assert not found, output
    assert re.search(r"^stopped: across a kill [1-9]", output, re.MULTILINE), output


@pytest.mark.usefixtures("databases")
def test_a_fleet_breaks_no_promise_whatever_befalls_it():
    output, found = soak("--fleet", "--patience=60")

    assert not found, output
    for name in (*UPHEAVALS, "state.recovered", "history.recovered", "worker.replaced", "draining"):
        assert re.search(rf"^(met|logged):.* {name} [1-9]", output, re.MULTILINE), output


@pytest.mark.usefixtures("databases")
def test_faults_that_are_planted_in_a_fleet_are_caught():
    output, found = soak("--fleet", "--calm", "--patience=1", plants=FLEET_PLANTS)

    assert found.keys() >= FLEET_PLANTS, output


def test_each_other_planted_fault_is_caught():
    output, found = soak("--patience=0.5", plants=(plants := PLANTS.keys() - FLEET_PLANTS))

    assert found.keys() >= plants, output
    assert "Event.wait" in found["tasks"][0]
    what, again = found["leaked-call"]
    assert again.endswith(f"--replay {re.match(r'request ([0-9]+) of seed 1: ', what)[1]}")


def test_the_checker_shares_no_code_with_the_proxy():
    output, _ = python("-c", "import sys, bench.soak.check; print(*sys.modules)")

    packages = {name.partition(".")[0] for name in output.split()}
    assert "bench" in packages
    assert not packages & {"proxy", "aiohttp", "msgspec"}
