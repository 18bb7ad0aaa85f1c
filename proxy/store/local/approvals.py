"""A local store's grants."""

from collections import defaultdict
from collections.abc import Iterable

from proxy.core.approval import Grant
from proxy.store.local.journal import Journal

_Owner = tuple[str | None, str | None]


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
