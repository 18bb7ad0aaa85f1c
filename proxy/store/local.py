"""The store of a single process.

Sessions live in memory, so a request never waits to read, and a step is atomic because it has
no `await` until the change is made. A journal follows behind.
"""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Mapping
from contextlib import suppress

from proxy.config import Config
from proxy.model.clock import Clock
from proxy.model.session import Rescue, Standing
from proxy.policy import sticky
from proxy.store.base import StoreError
from proxy.store.journal import Journal
from proxy.store.records import SessionRecord
from proxy.telemetry.events import Bus, SessionPinned, SessionUnpinned

_NEW = Standing()
_LONGEST_FLUSH = 1.0
_SWEEP_BATCH = 200


class LocalStore:
    def __init__(self, config: Config, journal: Journal, bus: Bus, clock: Clock) -> None:
        self._config = config
        self._journal = journal
        self._bus = bus
        self._clock = clock
        self._sessions: OrderedDict[str, SessionRecord] = OrderedDict()
        """The least recently seen first."""
        self._pins: set[tuple[str, str]] = set()

    async def open(self) -> None:
        stored = await self._journal.open()
        self._sessions.update(sorted(stored.items(), key=lambda item: item[1].seen_at))
        targets = {(r.name, target.name) for r in self._config.routes for target in r.targets}
        for session, record in stored.items():
            for route, standing in list(record.routes.items()):
                if standing.pin and (route, standing.pin.target) in targets:
                    self._pins.add((session, route))
                elif standing.pin:
                    self._change(session, route, _NEW, "target_removed")
        self._trim()
        await self.sweep()

    async def close(self) -> None:
        await self._journal.close()

    async def standing(self, session: str, route: str) -> Standing:
        if session not in self._sessions:
            return _NEW
        self._touch(session)
        return self._current(session, route)

    async def record_rescue(self, session: str, route: str, rescue: Rescue) -> int:
        self._touch(session)
        before = self._current(session, route)
        after, count = sticky.after_rescue(before, rescue, self._clock(), self._config.sticky)
        self._change(session, route, after, "primary_rescued")
        # A failing disk is logged by the journal, and must not cost the client its answer.
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_LONGEST_FLUSH):
                await self._journal.flush()
        return count

    async def pin_counts(self) -> Mapping[str, int]:
        self._end_lapsed_pins()
        return Counter(route for _, route in self._pins)

    async def sweep(self) -> None:
        self._end_lapsed_pins()
        swept = 0
        while self._sessions and self._is_expired(oldest := next(iter(self._sessions))):
            self._forget(oldest)
            if (swept := swept + 1) % _SWEEP_BATCH == 0:
                await asyncio.sleep(0)

    def _touch(self, session: str) -> None:
        if session in self._sessions and self._is_expired(session):
            self._forget(session)
        now = self._clock()
        record = self._sessions.setdefault(session, SessionRecord(now))
        record.seen_at = now
        self._sessions.move_to_end(session)
        self._journal.save(session, record)
        self._trim()

    def _current(self, session: str, route: str) -> Standing:
        stored = self._sessions[session].routes.get(route)
        if stored is None:
            return _NEW
        current = sticky.as_of(stored, self._clock(), self._config.sticky)
        if current != stored:
            self._change(session, route, current, "ttl")
        return current

    def _change(self, session: str, route: str, new: Standing, why_unpinned: str) -> None:
        record = self._sessions[session]
        old = record.routes.pop(route, _NEW)
        if new != _NEW:
            record.routes[route] = new
        self._journal.save(session, record)
        if new.pin and new.pin != old.pin:
            self._pins.add((session, route))
            self._bus.emit(SessionPinned(session, route, new.pin.target, new.pin.until))
        elif old.pin and not new.pin:
            self._pins.discard((session, route))
            self._bus.emit(SessionUnpinned(session, route, old.pin.target, why_unpinned))

    def _end_lapsed_pins(self) -> None:
        now = self._clock()
        for session, route in list(self._pins):
            if sticky.has_lapsed(self._sessions[session].routes[route].pin, now):
                self._change(session, route, _NEW, "ttl")

    def _is_expired(self, session: str) -> bool:
        return self._clock() - self._sessions[session].seen_at > self._config.sessions.retention

    def _trim(self) -> None:
        while len(self._sessions) > self._config.sessions.max:
            self._forget(next(iter(self._sessions)))

    def _forget(self, session: str) -> None:
        for route in list(self._sessions[session].routes):
            self._change(session, route, _NEW, "session_forgotten")
        del self._sessions[session]
        self._journal.forget(session)
