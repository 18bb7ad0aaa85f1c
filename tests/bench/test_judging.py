"""The benchmarks tell good from bad. No speed is asserted, and no peer is needed."""

import asyncio
import sys
from dataclasses import replace

import psutil
import pytest

from bench import payloads
from bench.drill.load import HEALTHY, Attempt, Fate, Load, Outcome
from bench.errors import BenchError
from bench.gateways import NEW_MODEL, RELAY, Gateway
from bench.payloads import CHAT
from bench.process import running
from bench.rig import Rig, set_up
from bench.rounds import Result
from bench.scenarios import events, requests
from proxy.simulator import Answer, Raw, Reply, Silence, Simulator, Status

ANSWER = b"".join(payloads.streamed_answer(CHAT, 5))

A_PARENT_OF_100_MB = """
import socket, subprocess, sys, time
hoard = "import time; held = b'x' * 100_000_000; print(flush=True); time.sleep(100)"
subprocess.Popen([sys.executable, "-c", hoard], stdout=subprocess.PIPE).stdout.readline()
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
time.sleep(100)
"""


@pytest.mark.parametrize(
    ("step", "fate"),
    [
        (HEALTHY, Fate.WHOLE),
        (Status(503), Fate.ERROR),
        (replace(HEALTHY, fault="error", after=3), Fate.ERROR),
        (replace(HEALTHY, fault="reset", after=3), Fate.ERROR),
        (replace(HEALTHY, fault="garbage", after=3), Fate.ERROR),
        (replace(HEALTHY, fault="close", after=3), Fate.SILENT),
        (replace(HEALTHY, fault="done", after=10), Fate.SILENT),
        (Reply(Answer("Every healthy provider")), Fate.SILENT),
        (Raw([]), Fate.SILENT),
        (Silence(), Fate.LATE),
    ],
)
async def test_the_drill_names_what_became_of_a_request(step, fate):
    load = Load(requests=1, a_second=1, patience=0.05 if fate is Fate.LATE else 60)
    async with Simulator("primary").serving() as provider:
        provider.script(step)
        outcome = await load.offer(provider.url, {})
    assert [attempt.fate for attempt in outcome.attempts] == [fate]


def test_every_request_counts_toward_a_wait():
    fates = [Fate.WHOLE, Fate.SILENT] * 50
    outcome = Outcome([Attempt(it, wait, wait + 1000) for wait, it in enumerate(fates, 1)])
    assert outcome.share(Fate.WHOLE) == 0.5
    assert (outcome.percentile(50), outcome.percentile(99, to_end=True)) == (50, 1099)


def test_only_a_gateway_that_rewrites_may_change_the_bytes():
    respaced = ANSWER.replace(b'"content":', b'"content":  ')
    Rig(replace(RELAY, rewrites=True), None, None, None).verify(respaced, ANSWER)
    with pytest.raises(BenchError, match="changed an answer"):
        Rig(RELAY, None, None, None).verify(respaced, ANSWER)


@pytest.mark.parametrize(
    "got",
    [
        ANSWER.replace(b" w3", b""),
        ANSWER.replace(b'"stop"', b"null"),
        ANSWER + b'data: {"error": {"message": "overloaded"}}\n\n',
    ],
    ids=["a word lost", "no finish", "an error"],
)
def test_a_gateway_that_rewrites_must_keep_text_and_finish(got):
    with pytest.raises(BenchError, match="changed an answer"):
        Rig(replace(RELAY, rewrites=True), None, None, None).verify(got, ANSWER)


async def test_a_rename_that_does_not_happen_fails_the_run():
    measure = requests.renamed(1, turns=1, named=True).measure
    async with set_up(RELAY) as rig:
        assert await measure(rig) > 0
        with pytest.raises(BenchError, match=f"not for {NEW_MODEL}"):
            await measure(replace(rig, kind=replace(RELAY, model=NEW_MODEL)))


async def test_a_gateway_that_does_not_answer_is_named():
    async with set_up(RELAY) as rig:
        psutil.Process(rig.gateway.pid).kill()
        with pytest.raises(BenchError, match="bare relay did not answer"):
            await rig.send(payloads.request(CHAT, "agent"))


async def test_a_childs_memory_is_counted_and_the_child_is_ended():
    command = lambda port, *_: [sys.executable, "-c", A_PARENT_OF_100_MB, str(port)]  # noqa: E731
    async with running(Gateway("parent", command), "") as process:
        assert process.rss() > 100_000_000
        (child,) = process._process.children()
    while not ended(child):  # noqa: ASYNC110
        await asyncio.sleep(0.01)


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("ours", "missed"), [([14, 28, 90], False), ([15, 30, 10], True)])
def test_a_target_is_held_to_the_median_of_each_rounds_ratio(ours, missed):
    scenario = events.per_event(CHAT, target=1.4)
    samples = dict(zip(scenario.gateways, ([10, 20, 30], ours), strict=True))
    assert Result(scenario, samples).missed is missed
