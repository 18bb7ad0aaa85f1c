"""A local store's rescue counts and pins, and the events that their changes cause."""

from collections import Counter

from proxy.config import Config
from proxy.core.clock import Clock
from proxy.core.session import PinState, Rescue
from proxy.routing import pins
from proxy.store.local.journal import Journal
from proxy.store.records import SessionRecord
from proxy.telemetry.events import Bus, SessionPinned, SessionUnpinned

_NEW = PinState()


class Pins:
    def __init__(
        self,
        config: Config,
        records: dict[str, SessionRecord],
        journal: Journal,
        bus: Bus,
        clock: Clock,
    ) -> None:
        self._config = config
        self._records = records
        self._journal = journal
        self._bus = bus
        self._clock = clock
        self._pinned: set[tuple[str, str]] = set()

    def configure(self, config: Config) -> None:
        self._config = config
        self.load()

    def load(self) -> None:
        targets = {(r.name, it.name) for r in self._config.routes for it in r.targets if it.may_pin}
        for session, record in self._records.items():
            for route, pin_state in record.routes.items():
                if pin_state.pin and (route, pin_state.pin.target) in targets:
                    self._pinned.add((session, route))
                elif pin_state.pin:
                    self._change(session, route, _NEW, "target_removed")

    def pin_state(self, session: str, route: str) -> PinState:
        stored = record.routes.get(route, _NEW) if (record := self._records.get(session)) else _NEW
        if stored == _NEW:
            return stored
        current = pins.as_of(stored, self._clock(), self._config.sticky)
        if current != stored:
            self._change(session, route, current, "ttl")
        return current

    def rescue(self, session: str, route: str, rescue: Rescue) -> int:
        before = self.pin_state(session, route)
        after, count = pins.after_rescue(before, rescue, self._clock(), self._config.sticky)
        self._change(session, route, after, "primary_rescued")
        return count

    def unpin(self, session: str, reason: str) -> None:
        for route, pin_state in self._records[session].routes.items():
            if pin_state.pin:
                self._change(session, route, _NEW, reason)

    def end_lapsed(self) -> None:
        now = self._clock()
        for session, route in list(self._pinned):
            if pins.has_lapsed(self._records[session].routes[route].pin, now):
                self._change(session, route, _NEW, "ttl")

    def counts(self) -> Counter[str]:
        self.end_lapsed()
        return Counter(route for _, route in self._pinned)

    def _change(self, session: str, route: str, new: PinState, why_unpinned: str) -> None:
        record = self._records[session]
        old, record.routes[route] = record.routes.get(route, _NEW), new
        self._journal.save(session, record)
        if new.pin and new.pin != old.pin:
            self._pinned.add((session, route))
            self._bus.emit(SessionPinned(session, route, new.pin.target, new.pin.until))
        elif old.pin and not new.pin:
            self._pinned.discard((session, route))
            self._bus.emit(SessionUnpinned(session, route, old.pin.target, why_unpinned))
