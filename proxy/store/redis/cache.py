"""What a replica has learnt from the server, which is all it has while the server is away."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from proxy.core.ledger import Cap, WhenSpent
from proxy.core.session import Break, OpenCall, PinState
from proxy.store import budgets
from proxy.store.clients import Clients
from proxy.store.local.table import GENERATIONS
from proxy.store.records import SessionRecord, StoredStop

_SESSIONS = 20_000
_LINKS = 200_000
_REVOKED = 10_000

decode_stop = msgspec.json.Decoder(StoredStop, strict=False).decode
_decode_pin_state = msgspec.json.Decoder(PinState, strict=False).decode
_decode_break = msgspec.json.Decoder(Break).decode
_decode_calls = msgspec.json.Decoder(list[OpenCall]).decode


def paired(flat: list[str]) -> dict[str, str]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def decode_record(flat: list[str]) -> SessionRecord:
    fields = paired(flat)
    return SessionRecord(
        seen_at=float(fields.get("seen_at", 0)),
        routes={
            name.removeprefix("route:"): _decode_pin_state(value)
            for name, value in fields.items()
            if name.startswith("route:")
        },
        created_at=float(fields.get("created_at", 0)),
        client=fields.get("client"),
        parent=fields.get("parent"),
        turns=int(fields.get("turns", 0)),
        open_calls=_decode_calls(fields.get("open_calls", "[]")),
        any_answered="any_answered" in fields,
        broken=_decode_break(fields["broken"]) if "broken" in fields else None,
        spent=float(fields.get("spent", 0)),
        cap=float(fields["cap"]) if "cap" in fields else None,
        when_spent=WhenSpent(fields["when_spent"]) if "when_spent" in fields else None,
    )


class ReplicaCache:
    """Every stop, and the sessions that this replica served last."""

    def __init__(self, clients: Clients) -> None:
        self.clients = clients
        self.stops: dict[str, StoredStop] = {}
        self.client_stops: dict[str, StoredStop] = {}
        self.parents: dict[str, str] = {}
        """Of the sessions that are under a stop."""
        self.revoked: OrderedDict[str, None] = OrderedDict()
        """The grants that were revoked last."""
        self.admitted: set[str] = set()
        """The sessions whose record came with their last admission, and has not changed here."""
        self._records: OrderedDict[str, SessionRecord] = OrderedDict()

    def learn_stops(
        self, sessions: list[str], clients: list[str], links: Iterable[tuple[str, str | None]]
    ) -> None:
        self.stops = {stop.session or "": stop for stop in map(decode_stop, sessions)}
        self.client_stops = {stop.client or "": stop for stop in map(decode_stop, clients)}
        self.parents = {}
        self.learn_links(links)

    def learn_links(self, links: Iterable[tuple[str, str | None]]) -> None:
        for child, parent in links:
            if parent and len(self.parents) < _LINKS:
                self.parents[child] = parent

    def learn_revoked(self, grants: Iterable[str]) -> None:
        self.revoked.update(dict.fromkeys(grants))
        while len(self.revoked) > _REVOKED:
            self.revoked.popitem(last=False)

    def __contains__(self, session: str) -> bool:
        return session in self._records

    def learn(self, session: str, record: SessionRecord) -> SessionRecord:
        self._records[session] = record
        self._records.move_to_end(session)
        if len(self._records) > _SESSIONS:
            self.forget(next(iter(self._records)))
        return record

    def recall(self, session: str) -> SessionRecord:
        return self.learn(session, self._records.get(session) or SessionRecord(0.0))

    def forget(self, session: str) -> None:
        self._records.pop(session, None)
        self.admitted.discard(session)

    def of(self, session: str) -> Cap | None:
        return budgets.cap_of(self.clients, session, self._records.get(session))

    def charge(self, sessions: Iterable[str], usd: float) -> None:
        for session in sessions:
            self.recall(session).spent += usd

    def capped(self) -> dict[str, SessionRecord]:
        return {session: it for session, it in self._records.items() if self.of(session)}

    def links(self) -> dict[str, str]:
        """Each parent that a stop or a cap reaches its child through."""
        capped = self.capped()
        children = ((session, it.parent) for session, it in self._records.items() if it.parent)
        paying = {it: parent for it, parent in children if capped.keys() & self.lineage(it)}
        return paying | self.parents

    def is_stopped(self, session: str | None, now: float) -> bool:
        return self.stop_over(session, now) is not None

    def stop_over(
        self, session: str | None, now: float, marks: Sequence[str] = ()
    ) -> StoredStop | None:
        """Its own stop, or the nearest one above it."""
        stops = filter(None, map(self.stops.get, self.lineage(session)))
        return next((stop for stop in stops if stop.holds(now, marks)), None)

    def lineage(self, session: str | None) -> Iterator[str]:
        for _ in range(GENERATIONS + 1):
            if session is None:
                return
            yield session
            record = self._records.get(session)
            session = self.parents.get(session) or (record.parent if record else None)
