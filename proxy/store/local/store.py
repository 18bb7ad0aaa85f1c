"""The store of a single process.

Sessions live in memory, so a request never waits to read, and a step is atomic because it has
no `await` until the change is made. A journal follows behind.
"""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import msgspec

from proxy.config import Config
from proxy.core.approval import Grant
from proxy.core.clock import Clock
from proxy.core.kept import Kept
from proxy.core.ledger import Cap, Claim, WhenSpent
from proxy.core.session import Admission, Break, PinState, Rescue, SessionSummary, Stop
from proxy.core.turn import Turn
from proxy.deadlines import Deadline
from proxy.routing import pins
from proxy.sessions import conversations, effects, identity
from proxy.store.base import StoreError
from proxy.store.clients import Clients
from proxy.store.local.approvals import Grants, WithheldResults
from proxy.store.local.caps import Caps
from proxy.store.local.clients import LocalClients
from proxy.store.local.journal import Journal
from proxy.store.local.kept import KeptItems
from proxy.store.local.ledger import LocalLedger
from proxy.store.local.pins import Pins
from proxy.store.local.providers import LocalProviders
from proxy.store.local.table import Busy, SessionTable, was_served
from proxy.store.records import EndedTurn, SessionRecord, StoredStop, summarise
from proxy.telemetry import events

_BRIEF_FLUSH = 1.0
_OPERATOR_FLUSH = 10.0
_STEPS_BETWEEN_PAUSES = 200

_decode_turn = msgspec.json.Decoder(Turn).decode


class LocalStore:
    def __init__(
        self, config: Config, journal: Journal, bus: events.Bus, clock: Clock, busy: Busy
    ) -> None:
        self._bounds = config.sessions
        self.clients = Clients(config, clock)
        self.client_records = LocalClients(self.clients, journal, self._flush)
        self._journal = journal
        self._emit = bus.emit
        self._clock = clock
        self._table = SessionTable(config.sessions, clock, self._forget, busy)
        self._records = self._table.records
        self._pins = Pins(config, self._records, journal, bus, clock)
        self._grants = Grants(journal)
        self._owed = WithheldResults(journal, clock)
        self._kept = KeptItems(journal, clock)
        self._client_stops: dict[str, Stop] = {}
        self.providers, self.roster = LocalProviders(journal, clock, self._flush), None
        self._caps = Caps(self.clients, self._table, journal, bus)
        self.ledger = LocalLedger(journal, clock, self._caps, bus)
        self.ledger.clients = self.clients
        self.shared_approvals = None

    @property
    def up(self) -> bool:
        return not self._journal.failing

    def now(self) -> float:
        return self._clock()

    def configure(self, config: Config) -> None:
        self._bounds = self._table.bounds = config.sessions
        self.clients.configure(config)
        self._pins.configure(config)

    async def open(self) -> None:
        stored = await self._journal.open()
        self.providers.disabled.update(stored.disabled)
        self.client_records.load(stored.clients, stored.key_uses)
        self._table.load(stored.sessions)
        self._client_stops = stored.client_stops
        self._grants.load(stored.grants.values())
        self._owed.load(stored.owed)
        self._kept.load(stored.kept)
        self.ledger.load(stored.usage, stored.told)
        self._pins.load()
        await self._sweep_sessions()

    async def close(self) -> None:
        self.client_records.save_uses()
        await self._journal.close()

    async def sweep(self) -> None:
        self.client_records.save_uses()
        self.ledger.sweep()
        self._owed.sweep()
        self._kept.sweep()
        await self._sweep_sessions()
        with suppress(StoreError):  # The journal has logged it.
            await self._journal.drop_turns(self._clock() - self._bounds.retention)

    async def admit(
        self,
        session: str | None,
        parent: str | None,
        client: str | None,
        claim: Claim | None = None,
        marks: Sequence[str] = (),
    ) -> Admission:
        stop = self._client_stops.get(client or "")
        if parent:
            stop = self._table.stop_over(parent) or stop
        calls = []
        if session is not None:
            record = self._touch(session, served=False)
            record.client, calls = client, record.open_calls
            # An inferred id may be another conversation's too, so it is linked to no parent.
            if parent and not identity.is_inferred(session):
                self._adopt(session, parent)
            stop = self._table.stop_over(session, marks) or stop
            if marks and not stop:
                record.conversations = conversations.after_request(record.conversations, marks)
        payers = self._table.line(session) if session else []
        if parent and parent not in payers:
            payers = [*dict.fromkeys(payers + self._table.line(parent))]
        if len(payers) > 1:
            # A family's links must last as long as its youngest is at work.
            for member in (*payers[1:], payers[0]):
                if member in self._records:
                    self._touch(member, served=False)
        refusal = self.ledger.take(claim) if claim and not stop else None
        caps = self.caps_of(payers)
        return Admission(stop is not None, calls, refusal, payers, caps, stop.by if stop else None)

    def caps_of(self, sessions: Sequence[str]) -> list[Cap]:
        return [*filter(None, map(self._caps.of, sessions))]

    def note_history(
        self, session: str, answered: Collection[str], repaired: Collection[str]
    ) -> None:
        record = self._touch(session, served=False)
        record.open_calls = effects.after_history(record.open_calls, answered, repaired)
        record.any_answered = record.any_answered or bool(answered)

    async def pin_state(self, session: str, route: str) -> PinState:
        return self._pins.pin_state(session, route)

    async def record_rescue(self, session: str, route: str, rescue: Rescue) -> int:
        self._touch(session)
        count = self._pins.rescue(session, route, rescue)
        await self._flush_for_client()
        return count

    def note_break(self, session: str, route: str, target: str) -> None:
        self._touch(session).broken = Break(route, target, self._clock())

    async def take_break(self, session: str, route: str) -> str | None:
        broken = record.broken if (record := self._records.get(session)) else None
        if broken is None or broken.route != route:
            return None
        self._touch(session).broken = None
        return broken.target if self._clock() - broken.at <= pins.BREAK_SECONDS else None

    def owe_results(self, key: str, results: str | None) -> None:
        self._owed.set(key, results)

    async def is_news(self, subject: str, state: str) -> bool:
        return True

    async def owed_results(self, key: str) -> str | None:
        return self._owed.get(key)

    async def kept(self, keys: Sequence[str], room: int) -> Mapping[str, Kept]:
        return self._kept.find(keys, room)

    async def renew(self, keys: Sequence[str], seconds: float) -> Sequence[str]:
        return self._kept.renew(keys, seconds)

    async def keep(self, session: str | None, entries: Mapping[str, Kept], seconds: float) -> None:
        if session is None or session in self._records:  # Else it has just been deleted.
            self._kept.keep(session, entries, seconds)
            await self._flush_for_client()

    def end_turn(
        self, session: str, turn: Turn, *, history: bytes = b"", cut: bool = False
    ) -> None:
        record = self._touch(session, served=was_served(turn))
        record.client = turn.client
        record.turns = number = record.turns + 1
        if turn.route and turn.route not in record.routes:
            record.routes[turn.route] = PinState()
        if turn.tool_calls or record.open_calls:
            kept = self._bounds.max_turns
            calls = effects.after_turn(record.open_calls, turn, history, number, kept)
            record.open_calls = effects.after_cut(calls) if cut else calls
        self._journal.add_turn(EndedTurn(session, number, record.seen_at, turn))
        self._table.trim_unserved()

    async def cancel(self, session: str) -> None:
        self._cut([session], stopped=False)
        self._emit(events.SessionCancelled(session))
        await self._flush()

    async def stop(self, session: str, by: str | None = None) -> None:
        record, now = self._touch(session), self._clock()
        record.client = record.client or identity.client_of(session, self.clients)
        if identity.is_inferred(session):
            earlier = record.stop.conversations if record.stop else ()
            stopped, until = conversations.stopped(record.conversations, earlier, now)
            record.stop = StoredStop(now, until, session, by=by, conversations=stopped)
        else:
            record.stop = StoredStop(
                record.stop.since if record.stop else now, None, session, by=by
            )
        children = self._table.descendants(session)
        self._cut([*children, session])
        self._emit(events.SessionStopped(session, record.client, children, by))
        await self._flush()

    async def resume(self, session: str) -> None:
        if (record := self._records.get(session)) and record.stop:
            self._touch(session).stop = None
            self._emit(events.SessionResumed(session, record.client))
        await self._flush()

    async def set_cap(self, session: str, usd: float, when_spent: WhenSpent | None = None) -> None:
        self._caps.set(session, usd, when_spent)
        self._emit(events.CapSet())
        await self._flush()

    async def unpin(self, session: str) -> None:
        if session in self._records:
            self._pins.unpin(session, "operator")
        await self._flush()

    async def delete(self, session: str) -> None:
        if session in self._records:
            self._forget(session)
        self._emit(events.SessionDeleted(session))
        await self._flush()

    async def stop_client(self, client: str, by: str | None = None) -> None:
        stop = self._client_stops.setdefault(client, Stop(self._clock(), client=client, by=by))
        self._journal.save_client_stop(client, stop)
        self._cut([session for session, it in self._records.items() if it.client == client])
        self._emit(events.SessionStopped(None, client))
        await self._flush()

    async def resume_client(self, client: str) -> None:
        if self._client_stops.pop(client, None):
            self._journal.save_client_stop(client, None)
            self._emit(events.SessionResumed(None, client))
        await self._flush()

    async def allow(self, session: str | None, grant: Grant | None) -> None:
        if session is not None:
            self._touch(session)
        if grant is None:
            return await self._flush(_BRIEF_FLUSH, sync=False)
        self._journal.save_grant(grant.id, grant)
        try:
            await self._flush()
            if grant.session and grant.session not in self._records:
                raise StoreError("The session has been deleted.")
        except StoreError:
            self._journal.save_grant(grant.id, None)
            raise
        return self._grants.load([grant])

    async def revoke(self, grant: str) -> Grant | None:
        revoked = self._grants.remove(grant)
        await self._flush()
        return revoked

    async def grants(self) -> Collection[Grant]:
        return self._grants.by_id.values()

    async def grants_for(self, session: str | None, client: str | None) -> Collection[Grant]:
        return self._grants.of(session, client)

    async def summary(self, session: str) -> SessionSummary | None:
        if (record := self._records.get(session)) is None:
            return None
        routes = {route: self._pins.pin_state(session, route) for route in record.routes}
        stop = self._stop_over(session, record.client)
        below = self._table.descendants(session)
        return summarise(session, record, stop, routes, below, self._caps.of(session))

    async def summaries(
        self, client: str | None, before: float, search: str = ""
    ) -> AsyncIterator[SessionSummary]:
        for step, session in enumerate(list(reversed(self._records)), start=1):
            record = self._records.get(session) if search in session.lower() else None
            wanted = record and record.created_at < before and client in (None, record.client)
            if wanted and (summary := await self.summary(session)):
                yield summary
            if step % _STEPS_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)

    async def turns(self, session: str, last: int) -> list[Turn]:
        stored = await self._journal.turns(session, min(last, self._bounds.max_turns))
        calls = record.open_calls if (record := self._records.get(session)) else []
        try:
            return [effects.with_answers(_decode_turn(it.data), it.number, calls) for it in stored]
        except msgspec.MsgspecError:
            raise StoreError("A turn in the state file is damaged.") from None

    async def pin_counts(self) -> Mapping[str, int]:
        return self._pins.counts()

    async def stopped_clients(self) -> Collection[str]:
        return sorted(self._client_stops)

    def _touch(self, session: str, *, served: bool = True) -> SessionRecord:
        """The record, marked for saving. Changes made before the next `await` are saved with it."""
        record = self._table.touch(session, served=served)
        self._journal.save(session, record)
        return record

    def _adopt(self, session: str, parent: str) -> None:
        if not self._table.adopt(session, parent):
            return
        if spent := self._records[session].spent:
            self._caps.charge(self._table.line(parent), spent)
        stop = self._table.stop_over(parent)
        if stop and (children := self._table.descendants(session)):
            self._cut(children)
            self._emit(events.StopInherited(children, stop.by))

    def _stop_over(self, session: str, client: str | None) -> Stop | None:
        return self._table.stop_over(session) or self._client_stops.get(client or "")

    def _cut(self, sessions: Iterable[str], *, stopped: bool = True) -> None:
        for session in sessions:
            if (record := self._records.get(session)) and (record.open_calls or record.broken):
                record.open_calls = effects.after_cut(record.open_calls)
                record.broken = None if stopped else record.broken
                self._journal.save(session, record)

    def _forget(self, session: str) -> None:
        self._pins.unpin(session, "session_forgotten")
        self._grants.remove_session(session)
        self._kept.remove_session(session)
        for orphan in self._table.remove(session):
            self._journal.save(orphan, self._records[orphan])
        self._journal.forget(session)

    async def _sweep_sessions(self) -> None:
        self._pins.end_lapsed()
        for step, _ in enumerate(self._table.sweep(), start=1):
            if step % _STEPS_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)

    async def _flush_for_client(self) -> None:
        if self.up:  # A failing disk must cost the client neither its answer nor time.
            with suppress(StoreError):
                await self._flush(_BRIEF_FLUSH, sync=False)

    async def _flush(self, seconds: float = _OPERATOR_FLUSH, *, sync: bool = True) -> None:
        try:
            with Deadline(seconds):
                await self._journal.flush(sync=sync)
        except TimeoutError:
            raise StoreError("The state file is not responding.") from None
