"""The comparison with peers reports what it is given, losses included."""

import math
import sys

import pytest

from bench.drill.load import Attempt, Fate, Outcome
from bench.errors import BenchError
from bench.gateways import RELAY, RENAMING
from bench.peers import install, namespace, tables, traffic
from bench.peers.costs import COSTS, PEERS
from bench.peers.results import Verdict
from bench.rounds import Result


def outcome(*fates, first_token=0.05):
    waits = [math.inf if fate is Fate.ERROR else first_token for fate in fates]
    return Outcome([Attempt(*it, first_token * 2) for it in zip(fates, waits, strict=True)])


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]


@pytest.mark.parametrize(
    ("ratio", "lead", "missed"),
    [
        (0.25, 4, False),
        (0.26, 4, True),
        (0.99, 1, False),
        (1.0, 1, True),
        (-0.1, 1, True),
        (5.0, None, False),
    ],
)
def test_a_verdict(ratio, lead, missed):
    assert Verdict(ratio, lead).missed is missed


def test_each_peer_is_judged_by_its_own_target_and_a_loss_is_shown():
    cost = COSTS[0]
    figures = ([100], [200], [8000], [160], [50])
    samples = dict(zip((RELAY, RENAMING, *PEERS), figures, strict=True))
    head, _, row = cells(tables.figures([cost.row(Result(cost.scenario, samples))]))
    assert dict(zip(head, row, strict=True)) == {
        "": "CPU per 1 KB request, unstreamed",
        "bare relay": "100 µs",
        "backstay": "200 µs",
        "LiteLLM": "8,000 µs",
        "Portkey": "160 µs",
        "vllm-router": "50.0 µs",
        "against LiteLLM": "1/40.0 (1/30 met)",
        "against Portkey": "1.25 (1/4 MISSED)",
        "against vllm-router": "4.00",
    }


def test_a_wait_is_lost_to_a_peer_only_beyond_the_noise():
    waits = {"backstay": 0.07, "LiteLLM": 0.061, "Portkey": 0.059, "bare relay": 0.05}
    ways = {name: outcome(Fate.WHOLE, first_token=it) for name, it in waits.items()}
    drill = {"dead": ways | {"vllm-router": outcome(Fate.ERROR)}}
    assert traffic.losses(drill) == ["dead, p50, to Portkey", "dead, p99, to Portkey"]


def test_failing_a_request_does_not_shorten_the_longest_wait():
    lossy = outcome(Fate.WHOLE, Fate.WHOLE, Fate.ERROR)
    assert (lossy.percentile(50), lossy.percentile(99)) == (0.05, math.inf)


def test_added_latency_is_what_exceeds_going_direct():
    direct, slower = outcome(Fate.WHOLE), outcome(Fate.WHOLE, first_token=0.053)
    rows = traffic.added({"direct": direct, "slower": slower})
    assert [row.figures for row in rows] == [{"slower": pytest.approx(it)} for it in (3, 3, 6, 6)]


def test_no_latency_is_given_for_a_gateway_that_fails_requests():
    with pytest.raises(BenchError, match="requests failed: lossy"):
        traffic.added({"direct": outcome(Fate.WHOLE), "lossy": outcome(Fate.WHOLE, Fate.ERROR)})


def test_the_drills_tables_keep_the_fates_apart():
    drill = {"cut": {"a": outcome(Fate.WHOLE, Fate.SILENT), "b": outcome(Fate.ERROR)}}
    fates, waits = cells(tables.fates(drill))[2], cells(tables.waits(drill))[2]
    assert fates == ["cut", "50% whole, 50% cut short in silence", "100% explicit error"]
    assert waits == ["cut", "50 / 50 ms", "never / never"]


@pytest.mark.parametrize(
    ("step", "reason"), [(install.install, "no node or npm"), (namespace.check, "`unshare`")]
)
def test_a_missing_program_is_named(step, reason, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BenchError, match=reason):
        step()


@pytest.mark.skipif(sys.platform != "linux", reason="network namespaces are Linux's")
def test_nothing_is_started_outside_a_new_namespace():
    with pytest.raises(BenchError, match="not a new one: lo is up"):
        namespace.raise_loopback()
