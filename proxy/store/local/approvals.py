"""What approvals leave in a local store: grants, and the results of withheld calls."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable

from proxy.core.approval import Grant
from proxy.core.clock import Clock
from proxy.store.local.journal import Journal
from proxy.store.records import Owed

_Owner = tuple[str | None, str | None]
_MOST_RESULTS = 10_000
_KEPT_SECONDS = 30 * 86_400
"""As long as OpenAI keeps a response."""


class Grants:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.by_id: dict[str, Grant] = {}
        self._by_owner: defaultdict[_Owner, list[Grant]] = defaultdict(list)

    def load(self, grants: Iterable[Grant]) -> None:
        for grant in grants:
            self.by_id[grant.id] = grant
            self._by_owner[_owner(grant)].append(grant)

    def of(self, session: str | None, client: str | None) -> list[Grant]:
        owners = [(None, client), (session, None)] if session else [(None, client)]
        return [grant for owner in owners for grant in self._by_owner.get(owner, ())]

    def remove(self, grant_id: str) -> Grant | None:
        if grant := self.by_id.pop(grant_id, None):
            self._by_owner[_owner(grant)].remove(grant)
            if not self._by_owner[_owner(grant)]:
                del self._by_owner[_owner(grant)]
            self._journal.save_grant(grant_id, None)
        return grant

    def remove_session(self, session: str) -> None:
        for grant in list(self._by_owner.get((session, None), ())):
            self.remove(grant.id)


def _owner(grant: Grant) -> _Owner:
    return (grant.session, None) if grant.session else (None, grant.client)


class WithheldResults:
    """The results that a provider's stored response lacks."""

    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._journal = journal
        self._clock = clock
        self._by_age: OrderedDict[str, Owed] = OrderedDict()

    def load(self, stored: dict[str, Owed]) -> None:
        self._by_age.update(sorted(stored.items(), key=lambda each: each[1].at))

    def get(self, key: str) -> str | None:
        return owed.results if (owed := self._by_age.get(key)) else None

    def set(self, key: str, results: str | None) -> None:
        if self._by_age.pop(key, None):
            self._journal.save_owed(key, None)
        if results is not None:
            self._by_age[key] = Owed(self._clock(), results)
            self._journal.save_owed(key, self._by_age[key])
            self.sweep()

    def sweep(self) -> None:
        while self._by_age:
            key, oldest = next(iter(self._by_age.items()))
            if len(self._by_age) <= _MOST_RESULTS and self._clock() - oldest.at <= _KEPT_SECONDS:
                return
            self.set(key, None)
