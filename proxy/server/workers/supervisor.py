"""The process that holds the ports, keeps the workers running, and adds up their figures."""

import asyncio
import os
import pickle
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType
from typing import NamedTuple, TypeVar

import structlog

from proxy.config import Config
from proxy.config.reload import fixed_values
from proxy.deadlines import Deadline
from proxy.server import process
from proxy.server.workers import MARK
from proxy.server.workers.calls import Brief, Figures, Source, Step, Totals, Word
from proxy.server.workers.dealer import Dealer, Hand
from proxy.server.workers.inbox import Peer, answering, taking_calls
from proxy.server.workers.tally import Tally
from proxy.telemetry.events import Bus
from proxy.telemetry.tasks import RunningTasks, supervise

T = TypeVar("T")

_POLL_SECONDS = 0.5
_ANSWER_SECONDS = 2.0
_SETTLE_SECONDS = 5.0
_RELOAD_SECONDS = 30.0
_CATCH_UP_SECONDS = 2.0
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5.0
_PROBATION = 5.0
"""A worker that has served this long is replaced at once."""
_LAST_SECONDS = 10.0
_HUNG_SECONDS = 20

log = structlog.get_logger()


class StartError(Exception):
    """A worker could not start, and has said why."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


class _Inbox(NamedTuple):
    receiving: socket.socket
    sending: socket.socket


@dataclass(eq=False)
class _Worker:
    slot: int
    child: asyncio.subprocess.Process
    hand: Hand
    peer: Peer
    ready_at: float | None = None


@dataclass
class Supervisor:
    config: Config
    file: Path
    source: Source
    """The newest that a worker has put to use."""
    slots: int
    write_line: Callable[[str], None]
    _group: str = field(default_factory=lambda: os.urandom(8).hex())
    _workers: list[_Worker] = field(default_factory=list)
    _keepers: list[asyncio.Task[None]] = field(default_factory=list)
    _evening_out: RunningTasks = field(default_factory=RunningTasks)
    _ending: asyncio.Event = field(default_factory=asyncio.Event)
    _own_inbox: _Inbox = field(init=False)
    _inboxes: list[_Inbox] = field(init=False)
    _dealer: Dealer = field(init=False)
    _tally: Tally = field(init=False)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[tuple[str, str]]:
        """Yields the URL and the admin API's, once every worker is ready."""
        async with AsyncExitStack() as stack:
            listeners: dict[socket.socket, Word] = {}
            urls, addresses = [], filter(None, (self.config.listen, self.config.admin.listen))
            for port, address in zip((Word.PUBLIC, Word.ADMIN), addresses, strict=False):
                sockets = process.bind(address)
                listeners |= {stack.enter_context(each): port for each in sockets}
                urls.append(process.url_of(address, sockets))
            self._dealer, self._tally = Dealer(listeners), Tally(self.config)
            pairs = (socket.socketpair() for _ in range(1 + self.slots))
            self._own_inbox, *self._inboxes = (_Inbox(*map(stack.enter_context, p)) for p in pairs)
            handlers = {
                "totals": answering(self._totals),
                "settle": answering(self._settle, Step),
                "delivering": answering(self._delivering, int),
                "flush": answering(self._flush),
                "source": answering(self._newest, Source),
                "farewell": answering(self._farewell, tuple[int, Figures]),
            }
            stack.enter_context(taking_calls(self._own_inbox.receiving, handlers))
            stack.push_async_callback(self._kill_all)
            # One goes ahead, so that an error is told once, and a new history is made once.
            await self._start(0)
            await asyncio.gather(*map(self._start, range(1, self.slots)))
            self._dealer.open()
            for name, work in (("figures", self._poll), ("traffic", self._tally.traffic.watch)):
                stack.callback(supervise(name, work, Bus()).cancel)
            yield urls[0], urls[-1]

    async def until_drained(self, signals: asyncio.Queue[int]) -> None:
        """Passes each signal on, and returns when the workers have drained."""
        obeying = asyncio.create_task(self._obey(signals))
        try:
            await asyncio.gather(*self._keepers)
        finally:
            obeying.cancel()

    async def _obey(self, signals: asyncio.Queue[int]) -> None:
        while True:
            if (number := await signals.get()) != signal.SIGHUP:
                if self._ending.is_set():
                    asyncio.get_running_loop().call_later(_LAST_SECONDS, self._kill)
                self._ending.set()
                self._kill(spare_ready=True)
            for worker in self._workers:
                if worker.ready_at:
                    with suppress(OSError):  # It is ending already.
                        worker.hand.say(Word[signal.Signals(number).name])

    async def _start(self, slot: int) -> None:
        started = asyncio.Event()
        self._keepers.append(keeper := asyncio.create_task(self._keep(slot, started)))
        keeper.add_done_callback(lambda _: started.set())
        await started.wait()
        if keeper.done():
            keeper.result()

    async def _keep(self, slot: int, started: asyncio.Event) -> None:
        wait = 0.0
        while not self._ending.is_set():
            try:
                status, served = await self._run(slot, started)
            except OSError as error:
                log.error("worker.failed", worker=slot, error=str(error))
                status, served = 1, 0.0
            if not started.is_set():
                raise StartError(status)
            if self._ending.is_set():
                return
            wait = 0 if served > _PROBATION else min(2 * wait or _FIRST_WAIT, _LONGEST_WAIT)
            log.error("worker.died", worker=slot, status=status, replaced_in=wait)
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._ending.wait()

    async def _run(self, slot: int, started: asyncio.Event) -> tuple[int, float]:
        """One worker's life. Returns its exit status, and for how long it served."""
        line, far_end = socket.socketpair()
        with line:
            with far_end:
                child = await self._spawn(slot, far_end)
            worker = _Worker(slot, child, Hand(line), Peer(self._inboxes[slot].sending))
            self._workers.append(worker)
            if self._ending.is_set():
                self._kill(spare_ready=True)
            relaying = asyncio.create_task(self._relay_log(child))
            try:
                await self._deal_to(worker, started)
                status = await child.wait()
                await asyncio.wait([relaying], timeout=_ANSWER_SECONDS)
            finally:
                self._workers.remove(worker)
                self._tally.retire(worker)
        return status, time.monotonic() - worker.ready_at if worker.ready_at else 0

    async def _spawn(self, slot: int, line: socket.socket) -> asyncio.subprocess.Process:
        """Runs this very command again. It ends when its standard input does."""
        brief = Brief(
            group=self._group,
            slot=slot,
            line=line.fileno(),
            inbox=self._inboxes[slot].receiving.fileno(),
            supervisor=self._own_inbox.sending.fileno(),
            siblings=[it.sending.fileno() for at, it in enumerate(self._inboxes) if at != slot],
            file=self.file,
            source=self.source,
            fixed=fixed_values(self.config),
            terminal=sys.stderr.isatty(),
        )
        child = await asyncio.create_subprocess_exec(
            sys.executable,
            *sys.orig_argv[1:],
            env={**os.environ, MARK: "1"},
            stdin=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            pass_fds=(brief.line, brief.inbox, brief.supervisor, *brief.siblings),
            start_new_session=True,  # So that a terminal's Ctrl-C reaches it only once.
        )
        assert child.stdin
        child.stdin.write(pickle.dumps(brief))
        return child

    async def _deal_to(self, worker: _Worker, started: asyncio.Event) -> None:
        hand = worker.hand
        hand.line.setblocking(False)
        watching = asyncio.create_task(_kill_if_hung(worker))
        try:
            with suppress(ConnectionError):
                while words := await asyncio.get_running_loop().sock_recv(hand.line, 4096):
                    for word in words:
                        if word == Word.TAKEN:
                            self._dealer.taken(hand)
                        elif word == Word.PONG:
                            hand.pong.set()
                        elif word == Word.DRAINING:
                            hand.draining = True
                        else:
                            self._admit(worker, started)
        finally:
            watching.cancel()
            self._dealer.leave(hand)

    def _admit(self, worker: _Worker, started: asyncio.Event) -> None:
        worker.ready_at = time.monotonic()
        self._dealer.join(worker.hand)
        if started.is_set():
            log.info("worker.replaced", worker=worker.slot, pid=worker.child.pid)
        started.set()

    async def _relay_log(self, child: asyncio.subprocess.Process) -> None:
        """Through one writer, so that lines stay whole. One that a death cut short is left out."""
        assert child.stderr
        rest = b""
        while chunk := await child.stderr.read(1 << 20):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                self.write_line(line.decode(errors="backslashreplace"))

    def _kill(self, *, spare_ready: bool = False) -> None:
        for worker in self._workers:
            if not (spare_ready and worker.ready_at):
                with suppress(ProcessLookupError):
                    worker.child.kill()

    async def _kill_all(self) -> None:
        self._ending.set()
        self._kill()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    async def _ask_all(
        self,
        name: str,
        answer: type[T],
        given: object = None,
        seconds: float = _ANSWER_SECONDS,
        but: int | None = None,
    ) -> dict[_Worker, T]:
        """A worker that is stalled, or has just died, is left out."""
        answers = {}

        async def ask(worker: _Worker) -> None:
            with suppress(OSError):
                async with asyncio.timeout(seconds):
                    if worker in self._workers:
                        answers[worker] = await worker.peer.ask(name, answer, given)

        await asyncio.gather(
            *(ask(each) for each in self._workers if each.ready_at and each.slot != but)
        )
        return {worker: answers[worker] for worker in self._workers if worker in answers}

    async def _gather(self) -> None:
        for worker, figures in (await self._ask_all("figures", Figures)).items():
            self._tally.note(worker, figures)

    async def _poll(self) -> None:
        """So that a worker which is killed takes little with it."""
        while True:
            await self._gather()
            await asyncio.sleep(_POLL_SECONDS)

    async def _totals(self) -> Totals:
        await self._gather()
        return self._tally.totals()

    async def _settle(self, step: Step) -> int:
        return sum(
            (await self._ask_all("settle", int, step, _SETTLE_SECONDS, but=step.slot)).values()
        )

    async def _delivering(self, asker: int) -> set[str]:
        answers = await self._ask_all("delivering", set[str], but=asker)
        return {session for each in answers.values() for session in each}

    async def _flush(self) -> None:
        await self._ask_all("flush", NoneType, None, _SETTLE_SECONDS)

    async def _farewell(self, given: tuple[int, Figures]) -> None:
        slot, figures = given
        for worker in self._workers:
            if worker.slot == slot:
                self._tally.note(worker, figures)

    async def _newest(self, source: Source) -> Source:
        """Each worker tells of the config that it puts to use."""
        if source.read_at > self.source.read_at:
            changed, self.source = source.text != self.source.text, source
            if changed:
                self._evening_out.start(self._even_out())
        return self.source

    async def _even_out(self) -> None:
        """For a worker that missed a reload, or read the file just as it was being changed."""
        await asyncio.sleep(_CATCH_UP_SECONDS)
        await self._ask_all("adopt", NoneType, self.source, _RELOAD_SECONDS)


async def _kill_if_hung(worker: _Worker) -> None:
    """A `Deadline` leaves out our own pauses, which the worker may have shared."""
    with suppress(TimeoutError):
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if worker.ready_at:  # Starting may take long, as when history is migrated.
                with Deadline(_HUNG_SECONDS), suppress(OSError):
                    await worker.hand.ping()
    log.error("worker.failed", worker=worker.slot, error=f"no answer for {_HUNG_SECONDS} s")
    with suppress(ProcessLookupError):
        worker.child.kill()
