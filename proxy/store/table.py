"""The sessions that a process holds: their order, their families and their bounds."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterator

from proxy.config import Sessions
from proxy.model.clock import Clock
from proxy.model.failure import ProxyError, bad_request
from proxy.model.session import Stop
from proxy.store.records import SessionRecord

Busy = Callable[[Collection[str]], bool]
"""Whether any of these sessions has a request in flight."""

_TICK = 1e-6
GENERATIONS = 256


def too_many_generations() -> ProxyError:
    return bad_request(f"`x-parent-session-id` makes more than {GENERATIONS} generations.")


class SessionTable:
    """`forget` is called for each session that passes a bound, and must `remove` it."""

    def __init__(
        self, bounds: Sessions, clock: Clock, forget: Callable[[str], None], busy: Busy
    ) -> None:
        self.bounds = bounds
        self._clock = clock
        self._forget = forget
        self._busy = busy
        self.records: dict[str, SessionRecord] = {}
        """The oldest first."""
        self._newest = 0.0
        self._children: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._by_use: OrderedDict[str, None] = OrderedDict()
        self._spared: dict[str, None] = {}
        """Past a bound, but kept for a stop, which must outlast them."""

    def load(self, stored: dict[str, SessionRecord]) -> None:
        for session in sorted(stored, key=lambda it: stored[it].created_at or stored[it].seen_at):
            self._add(session, stored[session])
        self._by_use = OrderedDict.fromkeys(sorted(stored, key=lambda it: stored[it].seen_at))

    def touch(self, session: str) -> SessionRecord:
        """The session's record, new if need be, now the most recently seen."""
        if session in self._by_use and self._is_expired(session):
            self._evict(session)
        record = self.records.get(session) or self._add(session, SessionRecord(self._clock()))
        record.seen_at = self._clock()
        self._spared.pop(session, None)
        self._by_use[session] = None
        self._by_use.move_to_end(session)
        while len(self._by_use) > self.bounds.max:
            self._evict(next(iter(self._by_use)))
        return record

    def remove(self, session: str) -> list[str]:
        """Returns its children if they pass to its parent, under whose stop they must remain."""
        self._by_use.pop(session, None)
        self._spared.pop(session, None)
        if (parent := self.records.pop(session).parent) is None:
            return []
        orphans = self._children.pop(session, {})
        for orphan in orphans:
            self.records[orphan].parent = parent
        del self._children[parent][session]
        self._children[parent] |= orphans
        if not self._children[parent]:
            del self._children[parent]
        return [*orphans]

    def adopt(self, child: str, parent: str) -> bool:
        """The first parent stands, so that a child cannot leave a stop by naming another."""
        record = self.records[child]
        if record.parent is not None:
            return False
        line = [parent, *self.ancestors(parent)]
        if child in line:
            return False
        if len(line) > GENERATIONS:
            raise too_many_generations()
        record.parent = parent
        self._children[parent][child] = None
        return True

    def ancestors(self, session: str) -> Iterator[str]:
        while (record := self.records.get(session)) and record.parent:
            session = record.parent
            yield session

    def descendants(self, session: str) -> list[str]:
        """The youngest generation first."""
        family = [session]
        for member in family:
            family += self._children.get(member, ())
        return family[:0:-1]

    def stop_over(self, session: str) -> Stop | None:
        """Its own stop, or the nearest one above it."""
        for each in (session, *self.ancestors(session)):
            stop = record.stop if (record := self.records.get(each)) else None
            if stop and (stop.until is None or self._clock() < stop.until):
                return stop
        return None

    def sweep(self) -> Iterator[None]:
        """Applies the bounds, yielding after each step so that the caller can pause."""
        for session in list(self._spared):
            if session in self._spared and not self.stop_over(session):
                del self._spared[session]
                self._by_use[session] = None
                self._by_use.move_to_end(session, last=False)
            yield
        while self._by_use:
            oldest = next(iter(self._by_use))
            if len(self._by_use) <= self.bounds.max and not self._is_expired(oldest):
                return
            self._evict(oldest)
            yield

    def _add(self, session: str, record: SessionRecord) -> SessionRecord:
        # No two are made at the same time, so that a time can serve as a cursor.
        record.created_at = max(record.created_at or record.seen_at, self._newest + _TICK)
        self._newest = record.created_at
        self.records[session] = record
        if record.parent:
            self._children[record.parent][session] = None
        return record

    def _is_expired(self, session: str) -> bool:
        return self._clock() - self.records[session].seen_at > self.bounds.retention

    def _evict(self, session: str) -> None:
        stop = self.stop_over(session)
        # Only an operator makes stops, but a client could make children without end.
        room = len(self._spared) < max(self.bounds.max, Sessions().max)
        # A stop above reaches a request in flight only through the links in between.
        in_use = self.records[session].parent and self._busy([session, *self.descendants(session)])
        if in_use or (stop and (stop.session == session or room)):
            del self._by_use[session]
            self._spared[session] = None
        else:
            self._forget(session)
