"""The sessions that a process holds: their order, their families and their bounds."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from proxy.config import Sessions
from proxy.core.clock import Clock
from proxy.core.failure import ProxyError, bad_request
from proxy.core.turn import Outcome, Turn
from proxy.store.records import SessionRecord, StoredStop

Busy = Callable[[Collection[str]], bool]
"""Whether any of these sessions has a request in flight."""

_TICK = 2e-6
GENERATIONS = 256


def too_many_generations() -> ProxyError:
    return bad_request(f"`x-parent-session-id` makes more than {GENERATIONS} generations.")


def was_served(turn: Turn) -> bool:
    return bool(turn.attempts) or turn.outcome not in (Outcome.REJECTED, Outcome.CANCELLED)


@dataclass(slots=True, eq=False)
class _Tier:
    by_use: OrderedDict[str, None] = field(default_factory=OrderedDict)
    spared: dict[str, None] = field(default_factory=dict)
    """Past a bound, but kept for a stop, a cap or a request, which must outlast them."""

    def add(self, session: str, *, newest: bool = True) -> None:
        self.spared.pop(session, None)
        self.by_use[session] = None
        self.by_use.move_to_end(session, last=newest)

    def remove(self, session: str) -> None:
        self.by_use.pop(session, None)
        self.spared.pop(session, None)

    def oldest(self) -> str:
        return next(iter(self.by_use))


class SessionTable:
    """`forget` is called for each session that passes a bound, and must `remove` it.

    A session that has had only refusals takes the room that the served ones leave, so that a
    client which is refused under ever new ids costs nobody a session.
    """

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
        self._served, self._unserved = _Tier(), _Tier()

    def load(self, stored: dict[str, SessionRecord]) -> None:
        for session in sorted(stored, key=lambda it: stored[it].created_at or stored[it].seen_at):
            self._add(session, stored[session])
        for session in sorted(stored, key=lambda it: stored[it].seen_at):
            self._tier(session).add(session)

    def touch(self, session: str, *, served: bool) -> SessionRecord:
        """The session's record, new if need be, now the most recently seen."""
        now, record = self._clock(), self.records.get(session)
        if record and now - record.seen_at > self.bounds.retention and not self._is_spared(session):
            self._evict(session)
            record = self.records.get(session)
        record = record or self._add(session, SessionRecord(now, served=False))
        record.seen_at = now
        if served and not record.served:
            self._unserved.remove(session)
            record.served = True
        (self._served if record.served else self._unserved).add(session)
        while len(self._served.by_use) > self.bounds.max:
            self._evict(self._served.oldest())
        return record

    def trim_unserved(self) -> None:
        while self._unserved.by_use and self._is_overfull(self._unserved):
            self._evict(self._unserved.oldest())

    def remove(self, session: str) -> list[str]:
        """Returns its children if they pass to its parent, under whose stop they must remain."""
        self._tier(session).remove(session)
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
        line = self.line(parent)
        if child in line:
            return False
        if len(line) > GENERATIONS:
            raise too_many_generations()
        record.parent = parent
        self._children[parent][child] = None
        return True

    def line(self, session: str) -> list[str]:
        """The session, then its ancestors."""
        line = [session]
        while (record := self.records.get(line[-1])) and record.parent:
            line.append(record.parent)
        return line

    def descendants(self, session: str) -> list[str]:
        """The youngest generation first."""
        family = [session]
        for member in family:
            family += self._children.get(member, ())
        return family[:0:-1]

    def stop_over(self, session: str, marks: Sequence[str] = ()) -> StoredStop | None:
        """Its own stop, or the nearest one above it."""
        record = self.records.get(session)
        while record:
            if record.stop and record.stop.holds(self._clock(), marks):
                return record.stop
            record = self.records.get(record.parent) if record.parent else None
        return None

    def sweep(self) -> Iterator[None]:
        """Applies the bounds, yielding after each step so that the caller can pause."""
        for tier in (self._served, self._unserved):
            for session in list(tier.spared):
                if session in tier.spared and not self.stop_over(session):
                    tier.add(session, newest=False)
                yield
            while tier.by_use and (self._is_overfull(tier) or self._is_expired(tier.oldest())):
                self._evict(tier.oldest())
                yield

    def _tier(self, session: str) -> _Tier:
        return self._served if self.records[session].served else self._unserved

    def _is_spared(self, session: str) -> bool:
        return session in self._tier(session).spared

    def _is_overfull(self, tier: _Tier) -> bool:
        taken = len(self._served.by_use) if tier is self._unserved else 0
        return len(tier.by_use) > max(self.bounds.max - taken, 0)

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
        record, tier, stop = self.records[session], self._tier(session), self.stop_over(session)
        # Only an operator makes stops, but a client could make children without end.
        room = len(tier.spared) < max(self.bounds.max, Sessions().max)
        # A first request may yet be served, and a stop reaches a request only through its links.
        has_cap = record.cap is not None
        pays_for_others = (has_cap or record.spent) and session in self._children
        needed = record.parent or not record.served or pays_for_others
        in_use = needed and self._busy([session, *self.descendants(session)])
        # A flood of other sessions must not reset a budget.
        counts = has_cap or (room and (record.told or pays_for_others))
        is_owed = counts and not self._is_expired(session)
        if in_use or is_owed or (stop and (stop.session == session or room)):
            tier.remove(session)
            tier.spared[session] = None
        else:
            self._forget(session)
