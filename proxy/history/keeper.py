"""Takes events from the bus, and writes them behind. No request waits for a write."""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import structlog
from msgspec.structs import replace

from proxy.config import Config
from proxy.config.history import PostgresUrl
from proxy.config.secrets import KnownSecrets
from proxy.core.approval import Approval
from proxy.core.clock import Clock
from proxy.core.history import HistoryStatus
from proxy.core.turn import Notes, Turn
from proxy.history import outages, records, sessions
from proxy.history.batch import Batch
from proxy.history.database import Connection, Database, HistoryError
from proxy.history.pruning import prune
from proxy.history.sqlite import Sqlite
from proxy.telemetry import events
from proxy.telemetry.deferred import Deferred
from proxy.telemetry.tasks import supervise

T = TypeVar("T")

_BATCH_SECONDS = 0.8
_PRUNE_SECONDS = 5.0
_FLUSH_SECONDS = 3.0
_PEEK_SECONDS = 0.25
_WRITE_SECONDS = 30.0
_READ_SECONDS = 10.0
_LARGEST_BATCH = 2000
_QUEUED_BYTES = 32 * 1024 * 1024
_BYTES_OF_AN_OBJECT = 500

log = structlog.get_logger()


class _Queue(Generic[T]):
    def __init__(self, room: int) -> None:
        self._room = room
        self.items: deque[tuple[T, int]] = deque()

    def put(self, item: T, size: int) -> bool:
        if fits := size <= self._room:
            self._room -= size
            self.items.append((item, size))
        return fits

    def take(self) -> list[T]:
        taken = [self.items.popleft() for _ in range(min(len(self.items), _LARGEST_BATCH))]
        self._room += sum(size for _, size in taken)
        return [item for item, _ in taken]


class History:
    def __init__(
        self,
        config: Config,
        place: Path | PostgresUrl,
        bus: events.Bus,
        clock: Clock,
        clients: Collection[str],
    ) -> None:
        assert config.history
        self._clients = clients
        self._settings, self._place, self._bus, self.now = config.history, place, bus, clock
        self._writer = Connection(partial(connect, place), writing=True, seconds=_WRITE_SECONDS)
        self._reader = Connection(partial(connect, place), writing=False, seconds=_READ_SECONDS)
        # Apart, so that no number of requests can crowd out a decision.
        self._entries: _Queue[records.Audited] = _Queue(_QUEUED_BYTES // 4)
        self._turns: _Queue[tuple[Turn, Notes]] = _Queue(_QUEUED_BYTES)
        self._signs: _Queue[outages.Sign] = _Queue(_QUEUED_BYTES // 4)
        self._ended = Deferred(self._on_request)
        self._batch: Batch | None = None
        self._name, self._batches, self._dropped = os.urandom(8).hex(), 0, 0
        self._problem: HistoryError | None = None
        self._hurry, self._written = asyncio.Event(), asyncio.Event()
        self._task: asyncio.Task[None]
        self._secrets = KnownSecrets()
        self.configure(config)
        bus.subscribe(self._ended.add, events.RequestFinished)
        bus.subscribe(self._on_sign, events.AttemptEnded)
        bus.subscribe(self._on_sign, events.TargetUp)
        bus.subscribe_to_types(self._on_audited, records.is_audited)

    def configure(self, config: Config) -> None:
        self._secrets.configure(config)

    async def start(self) -> None:
        """A history that cannot be opened keeps no request from being served."""
        with suppress(HistoryError, TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                await self._writer.transact(lambda _: None)
        self._task = supervise("history", self._write_behind, self._bus)

    async def close(self) -> None:
        await self.flush()
        self._task.cancel()
        await asyncio.wait([self._task])
        if lost := self._queued():
            log.error("history.lost", records=lost)
        await self._reader.close()
        await self._writer.close()

    def status(self) -> HistoryStatus:
        problem = str(self._problem) if self._problem else None
        return HistoryStatus(str(self._place), not problem, problem, self._queued(), self._dropped)

    def shown(self, approval: Approval) -> dict[str, Any]:
        return records.approval_data(approval, self._secrets.current())

    async def flush(self) -> None:
        """Returns once all so far is on disk. It does not wait for a history that is down."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                for _ in range(1 + self._queued() // _LARGEST_BATCH):
                    if self._queued() and not self._problem:
                        self._hurry.set()
                        await self._written.wait()

    async def read(self, query: Callable[[Database], T]) -> T:
        """It sees all that this process has recorded. Raises HistoryError."""
        await self.flush()
        return await self._reader.transact(query)

    async def glance(self, query: Callable[[Database], T]) -> T | None:
        """For a call that can do without history."""
        if not self._problem:
            with suppress(HistoryError, TimeoutError):
                async with asyncio.timeout(_FLUSH_SECONDS):
                    return await self.read(query)
        return None

    async def peek(self, query: Callable[[Database], T]) -> T | None:
        """For a request: it sees only what is written, and gives up before anyone would notice."""
        if not self._problem:
            with suppress(HistoryError, TimeoutError):
                async with asyncio.timeout(_PEEK_SECONDS):
                    return await self._reader.transact(query)
        return None

    async def erase(self, session: str) -> None:
        await self.flush()
        if self._problem:  # Its requests may be waiting to be written.
            raise HistoryError(str(self._problem))
        while await self._writer.transact(partial(sessions.erase_some, session=session)):
            pass

    def _on_request(self, event: events.RequestFinished) -> None:
        turn, notes = event.turn, event.notes
        if turn.partial_text:
            turn = replace(turn, partial_text=None)
        objects = 3 + len(turn.attempts) + len(turn.tool_calls) + len(turn.tags) + len(turn.dropped)
        size = (objects + len(notes.answered)) * _BYTES_OF_AN_OBJECT + len(notes.caller_id or "")
        size += sum(map(len, notes.arguments.values())) + len(turn.model or "")
        for attempt in turn.attempts:
            size += len(attempt.error or "")
        if not self._turns.put((turn, notes), size):
            self._count_dropped(1)

    def _on_sign(self, event: events.AttemptEnded | events.TargetUp) -> None:
        if self._signs.items and outages.adds_nothing(event, to=self._signs.items[-1][0][1]):
            return
        size = _BYTES_OF_AN_OBJECT + len(event.model) + len(getattr(event, "error", None) or "")
        self._signs.put((self.now(), event), size)

    def _on_audited(self, event: events.InternalEvent) -> None:
        keeps = self._settings.tool_calls != "none"
        entry = records.audited(
            event, self.now(), self._clients, self._secrets.current(), with_arguments=keeps
        )
        if not self._entries.put(entry, _BYTES_OF_AN_OBJECT + 2 * len(entry.record)):
            self._count_dropped(1)

    async def _write_behind(self) -> None:
        loop, prune_at = asyncio.get_running_loop(), 0.0
        while True:
            self._hurry.clear()
            written, self._written = self._written, asyncio.Event()
            try:
                wrote = await self._write()
                written.set()
                if wrote or loop.time() >= prune_at:
                    prune_at = loop.time() + _PRUNE_SECONDS
                    if await self._prune():
                        prune_at = 0.0
                        continue
            except HistoryError as problem:
                self._note(problem)
                if problem.lasting and self._batch:
                    await self._give_up_requests(self._batch)
            finally:
                written.set()
            if self._problem or len(self._turns.items) < _LARGEST_BATCH:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_BATCH_SECONDS):
                        await self._hurry.wait()

    async def _write(self) -> bool:
        if not (self._queued() or self._signs.items or self._problem):
            return False
        if self._batch:
            await self._commit(self._batch)
        self._batches += 1
        taken = self._entries.take(), self._turns.take(), self._signs.take()
        secrets = self._secrets.current()
        await self._commit(Batch(self._name, self._batches, self.now(), secrets, *taken))
        self._note(None)
        return True

    async def _commit(self, batch: Batch) -> None:
        self._batch = batch
        try:
            await self._writer.transact(batch.write)
        except HistoryError:
            raise
        except Exception:  # A bug, which would come again with the same batch.
            self._batch = None
            self._count_dropped(len(batch.entries) + len(batch.turns))
            raise
        self._batch = None

    async def _prune(self) -> bool:
        return await self._writer.transact(partial(prune, settings=self._settings, now=self.now()))

    async def _give_up_requests(self, batch: Batch) -> None:
        """Waiting would not help. The audit trail is small, and waits all the same."""
        self._count_dropped(len(batch.turns))
        batch.turns = []
        while turns := self._turns.take():
            self._count_dropped(len(turns))
        with suppress(HistoryError):  # On a full disk, this is what may make room.
            await self._prune()

    def _queued(self) -> int:
        self._ended.catch_up()
        in_batch = len(self._batch.entries) + len(self._batch.turns) if self._batch else 0
        return in_batch + len(self._entries.items) + len(self._turns.items)

    def _count_dropped(self, count: int) -> None:
        self._dropped += count
        self._bus.emit(events.HistoryChanged(self._problem is None, count))

    def _note(self, problem: HistoryError | None) -> None:
        before, self._problem = self._problem, problem
        if str(problem) != str(before):
            if problem:
                log.error("history.failed", error=str(problem))
            else:
                log.info("history.recovered")
            self._bus.emit(events.HistoryChanged(problem is None))


def connect(place: Path | PostgresUrl) -> Database:
    if isinstance(place, Path):
        return Sqlite(place)
    from proxy.history.postgres import Postgres

    return Postgres(place)
