"""Outages, pieced together from how attempts ended.

They are kept in the database as they grow, so one lasts through a restart and replicas share it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import msgspec

from proxy.core import text
from proxy.core.history import Outage
from proxy.history.database import Database, insert
from proxy.history.records import encoded, error_text
from proxy.history.schema import key_at, label
from proxy.routing.recovery import TARGETS_FAULT
from proxy.telemetry.events import AttemptEnded, TargetDown, TargetUp

Sign = tuple[float, AttemptEnded | TargetUp]

_FAILURES_RUNNING = 3
_RELAPSE_SECONDS = 60
"""A target that fails again so soon was not well, and is still in the same outage."""
_MOST_NAMED = 100

_decode = msgspec.json.Decoder(Outage).decode


def follow(
    db: Database, signs: Sequence[Sign], numbers: Iterator[int], secrets: Collection[str]
) -> None:
    by_target = defaultdict(list)
    for at, event in signs:
        by_target[event.route, event.target, event.model].append((at, event))
    for (route, target, model), its_signs in by_target.items():
        course = _Course(db, (route, target, text.label(model)), numbers, secrets)
        for at, event in its_signs:
            course.note(at, event)
        course.save()


def adds_nothing(event: AttemptEnded | TargetUp, *, to: AttemptEnded | TargetUp) -> bool:
    """As one more answer from the same target does."""
    return (
        type(event) is AttemptEnded
        and type(to) is AttemptEnded
        and event.result == to.result == "ok"
        and (event.route, event.target, event.model) == (to.route, to.target, to.model)
    )


def during(db: Database, since: float, before: int, limit: int) -> list[tuple[int, Outage]]:
    """Those that began before a key and had not ended by a time, the newest first."""
    query = """
        SELECT key, record FROM history_outages
        WHERE confirmed = 1 AND key < ? AND (ended_at IS NULL OR ended_at >= ?)
        ORDER BY key DESC LIMIT ?
    """
    return [(key, _decode(record)) for key, record in db.run(query, before, since, limit)]


class _Course:
    """One target's latest run of failures for one model. A short one is dropped when it ends."""

    def __init__(
        self,
        db: Database,
        names: tuple[str, str, str],
        numbers: Iterator[int],
        secrets: Collection[str],
    ) -> None:
        self._db, self._names, self._numbers, self._secrets = db, names, numbers, secrets
        self._label = label("target", "\n".join(names))
        self._outage: Outage | None = None
        self._key, self._confirmed, self._changed = 0, False, False
        query = "SELECT key, confirmed, record FROM history_outages WHERE label = ?"
        for key, confirmed, record in db.run(f"{query} ORDER BY key DESC LIMIT 1", self._label):
            self._key, self._confirmed, self._outage = key, bool(confirmed), _decode(record)

    def note(self, at: float, event: AttemptEnded | TargetUp) -> None:
        if isinstance(event, TargetDown):
            outage = self._open(at)
            outage.reason, self._confirmed = outage.reason or event.reason, True
        elif isinstance(event, TargetUp) or event.result == "ok":
            self._end(at)
        elif event.result in TARGETS_FAULT:
            self._fail(at, event)

    def save(self) -> None:
        if not (self._changed and (outage := self._outage)):
            return
        self._db.run("DELETE FROM history_outages WHERE key = ?", self._key)
        if self._confirmed or outage.ended_at is None:
            times = outage.ended_at or outage.last_failure_at, outage.ended_at
            row = self._key, self._label, int(self._confirmed), *times, encoded(outage)
            insert(self._db, "history_outages", [row])

    def _fail(self, at: float, attempt: AttemptEnded) -> None:
        outage = self._open(at)
        outage.failures += 1
        if not self._confirmed:
            outage.reason, outage.status = attempt.result, attempt.status
            outage.error = attempt.error and error_text(
                attempt.result, attempt.error, self._secrets
            )
            self._confirmed = outage.failures >= _FAILURES_RUNNING
        for counts, name in ((outage.clients, attempt.client), (outage.sessions, attempt.session)):
            if name and (name in counts or len(counts) < _MOST_NAMED):
                counts[name] = counts.get(name, 0) + 1

    def _open(self, at: float) -> Outage:
        outage = self._outage
        grace = _RELAPSE_SECONDS if self._confirmed else -_RELAPSE_SECONDS
        if outage is None or (outage.ended_at is not None and at > outage.ended_at + grace):
            self.save()
            outage = self._outage = Outage(*self._names, at, at)
            self._key, self._confirmed = key_at(at, next(self._numbers)), False
        outage.last_failure_at, outage.ended_at = max(at, outage.last_failure_at), None
        self._changed = True
        return outage

    def _end(self, at: float) -> None:
        outage = self._outage
        # Another replica's batch may have brought a later failure already.
        if outage and outage.ended_at is None and at >= outage.last_failure_at:
            outage.ended_at, self._changed = at, True
