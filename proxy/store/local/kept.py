"""The items of kept responses in a local store."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Mapping

from proxy.core import kept
from proxy.core.clock import Clock
from proxy.core.kept import Kept
from proxy.store.local.journal import Journal
from proxy.store.records import StoredKept


class KeptItems:
    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._journal = journal
        self._clock = clock
        self._by_use: OrderedDict[str, StoredKept] = OrderedDict()
        self._by_session: defaultdict[str | None, set[str]] = defaultdict(set)
        self._size = 0

    def load(self, stored: Mapping[str, StoredKept]) -> None:
        for key in sorted(stored, key=lambda it: stored[it].until):
            self._add(key, stored[key])
        self.sweep()

    def find(self, keys: Iterable[str], room: int) -> dict[str, Kept]:
        found: dict[str, Kept] = {}
        for key in keys:
            while key not in found and (record := self._current(key)):
                if (room := room - len(record.entry.item)) < 0:
                    return found
                found[key], key = record.entry, record.entry.before
        return found

    def renew(self, keys: Iterable[str], seconds: float) -> list[str]:
        until, lacking = self._clock() + seconds, []
        for key in keys:
            if record := self._current(key):
                record.until = until
                self._by_use.move_to_end(key)
                self._journal.renew_kept(key, until)
            else:
                lacking.append(key)
        return lacking

    def keep(self, session: str | None, entries: Mapping[str, Kept], seconds: float) -> None:
        for key, entry in entries.items():
            self._remove(key)
            self._add(key, record := StoredKept(self._clock() + seconds, session, entry))
            self._journal.save_kept(key, record)
        while self._size > kept.MOST_BYTES:
            responses = (key for key in self._by_use if not key.startswith(kept.SIGN_ON))
            self._remove(next(responses, None) or next(iter(self._by_use)))

    def remove_session(self, session: str) -> None:
        for key in [*self._by_session.get(session, ())]:
            self._remove(key)

    def sweep(self) -> None:
        now = self._clock()
        for key in [key for key, record in self._by_use.items() if record.until <= now]:
            self._remove(key)

    def _current(self, key: str) -> StoredKept | None:
        record = self._by_use.get(key)
        return record if record and record.until > self._clock() else None

    def _add(self, key: str, record: StoredKept) -> None:
        self._by_use[key] = record
        self._by_session[record.session].add(key)
        self._size += record.entry.size

    def _remove(self, key: str) -> None:
        if record := self._by_use.pop(key, None):
            self._size -= record.entry.size
            self._by_session[record.session].remove(key)
            if not self._by_session[record.session]:
                del self._by_session[record.session]
            self._journal.save_kept(key, None)
