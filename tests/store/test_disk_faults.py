"""A disk that stays full, a power cut, and a writer that meets an unexpected error."""

import os
import signal
from contextlib import contextmanager

import psutil
import pytest

from proxy.core.turn import Turn
from proxy.simulator import Answer, Call, Reply, Status
from proxy.store import StoreError
from proxy.store.local import batch
from proxy.store.local.batch import Batch
from tests.support.formats import CHAT
from tests.support.programs import require

RECKLESS = Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"})]))


@contextmanager
def full_disk(proxy):
    process = psutil.Process(proxy.process.child.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
    yield
    process.rlimit(psutil.RLIMIT_FSIZE, limits)


async def test_rescues_do_not_try_a_full_disk_and_all_is_written_once_there_is_room(launch, a):
    a.script(Status(503), repeat=True)
    settings = {"sticky": {"threshold": 1}, "breaker": None}
    proxy = await launch(**settings)
    with full_disk(proxy):
        for number in range(60):
            assert "today" in await proxy.text(CHAT, session=f"s{number}")
        await proxy.turn(60)
        assert 1 <= len(proxy.lines("state.failed")) < 20
    await proxy.act("stop", "another")
    await proxy.process.kill()

    sessions = (await (await launch(**settings)).get("sessions?routing=pinned&limit=100"))["data"]
    assert [len(each["turns"]) for each in sessions] == [1] * 60


async def test_what_waits_for_a_full_disk_is_bounded_and_so_is_each_try(opened, monkeypatch):
    tried = []

    def full(part):
        tried.append(part)
        raise StoreError("The disk is full.")

    monkeypatch.setattr(batch, "_TURN_BYTES", 100_000, raising=False)
    async with opened(sessions={"max": 2000}) as store:
        with monkeypatch.context() as patch:
            patch.setattr(Batch, "prepare", full)
            for number in range(5000):
                store.end_turn(f"s{number}", Turn("t", "messages", 0.0))
            for _ in range(2):
                with pytest.raises(StoreError):
                    await store.stop("s4999")
        assert len(tried[-1].sessions) <= 1000
        assert not tried[-1].forgotten
    async with opened(sessions={"max": 2000}) as store:
        kept = [each.id async for each in store.summaries(None, 2e9)]
        with_turns = [each for each in kept if await store.turns(each, 9)]
        assert (len(kept), with_turns[0]) == (2000, "s4999")
        assert 100 < len(with_turns) < 500


async def test_an_operators_change_is_synced_before_its_answer_and_no_request_is(
    launch, a, tmp_path
):
    trace = tmp_path / "syncs"
    strace = [require("strace"), "-f", "--seccomp-bpf", "-e", "fsync,fdatasync", "-o", trace]
    proxy = await launch(wrapper=strace, approvals={"presets": ["shell"]})
    (traced,) = psutil.Process(proxy.process.child.pid).children()

    async def syncs(action):
        before = trace.read_text().count("sync(")
        await action
        return trace.read_text().count("sync(") > before

    try:
        a.script(Status(503), RECKLESS)
        assert not await syncs(proxy.text(CHAT))
        assert await syncs(proxy.act("stop"))
        assert await syncs(proxy.act("resume"))
        async with proxy.post(CHAT):
            assert await syncs(proxy.decide(await proxy.held(), "always"))
        (grant,) = (await proxy.get("grants"))["data"]
        assert await syncs(proxy.admin("DELETE", f"grants/{grant['id']}"))
    finally:
        os.kill(traced.pid, signal.SIGKILL)


async def test_the_writer_outlives_an_unexpected_error_and_loses_nothing(
    start, tmp_path, monkeypatch
):
    prepare, errors = Batch.prepare, [RuntimeError("unforeseen")]

    def fail_once(part):
        if errors:
            raise errors.pop()
        return prepare(part)

    monkeypatch.setattr(Batch, "prepare", fail_once)
    proxy = await start(state=str(tmp_path / "state.db"))
    await proxy.text(CHAT)
    (failed,) = await proxy.logged("task.failed")
    assert (failed["task"], "unforeseen" in failed["exception"]) == ("sqlite-writer", True)
    await proxy.logged("state.recovered")
    assert len((await proxy.session())["turns"]) == 1
