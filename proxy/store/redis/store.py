"""The store's steps, each one call of the script. A request's steps never fail for the server."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec.json import decode, encode

from proxy.config import Config
from proxy.config.state import RedisUrl
from proxy.core import kept
from proxy.core.approval import Grant
from proxy.core.clock import Clock
from proxy.core.kept import Kept
from proxy.core.ledger import Cap, Claim, WhenSpent
from proxy.core.session import Admission, Break, PinState, Rescue, SessionSummary
from proxy.core.turn import Turn
from proxy.routing import pins
from proxy.sessions import conversations, effects, identity
from proxy.store import budgets
from proxy.store.base import StoreError
from proxy.store.clients import Clients
from proxy.store.local.table import too_many_generations, was_served
from proxy.store.records import SessionRecord, summarise
from proxy.store.redis.approvals import RedisApprovals
from proxy.store.redis.cache import ReplicaCache, decode_record, decode_stop
from proxy.store.redis.clients import RedisClients
from proxy.store.redis.ledger import RedisLedger
from proxy.store.redis.replica import Replica
from proxy.store.redis.runner import StepRunner
from proxy.telemetry.events import Bus

_decode_grant = msgspec.json.Decoder(Grant).decode
_decode_turn = msgspec.json.Decoder(Turn).decode


class RedisStore:
    def __init__(
        self,
        config: Config,
        url: RedisUrl,
        bus: Bus,
        clock: Clock,
        running: Callable[[], Collection[str]],
    ) -> None:
        self._runner = runner = StepRunner(bus, clock)
        self.clients = Clients(config, runner.now)
        self.client_records = RedisClients(self.clients, runner)
        self._cache = ReplicaCache(self.clients)
        self.ledger = RedisLedger(runner, self._cache)
        self.shared_approvals = RedisApprovals(runner, bus)
        self._replica = Replica(
            url,
            runner,
            self._cache,
            self.client_records,
            self.ledger,
            self.shared_approvals,
            bus,
            running,
        )
        self.providers, self.roster = self._replica.providers, self._replica.roster
        self.configure(config)

    @property
    def up(self) -> bool:
        return self._runner.problem is None and not self._replica.full

    def now(self) -> float:
        return self._runner.now()

    def configure(self, config: Config) -> None:
        self._config = config
        self.clients.configure(config)
        self._runner.configure(config)
        self._targets: dict[str, bool] | None = {
            f"{route.name}\n{target.name}": True
            for route in config.routes
            for target in route.targets
            if target.may_pin
        }
        """Until the pins on all other targets have been ended."""

    async def open(self) -> None:
        await self._replica.join()
        with suppress(StoreError):  # The replica has logged it.
            await self._scan("persist_sessions")
        await self.sweep()

    async def close(self) -> None:
        await self._replica.leave()

    async def sync(self) -> None:
        """Acts now on all that other replicas have done."""
        await self._replica.sync()

    async def sweep(self) -> None:
        self.ledger.own.sweep()
        with suppress(StoreError):  # The replica has logged it.
            targets = self._targets
            while await self._runner.run("end_pins", targets=targets):
                pass
            if self._targets is targets:
                self._targets = None
            while await self._runner.run("sweep"):
                pass
            await self.shared_approvals.pending()

    async def admit(
        self,
        session: str | None,
        parent: str | None,
        client: str | None,
        claim: Claim | None = None,
        marks: Sequence[str] = (),
    ) -> Admission:
        # An inferred id may be another conversation's too, so it is linked to no parent.
        may_link = bool(session and parent and not identity.is_inferred(session))
        try:
            reply = await self._runner.run(
                "admit",
                session=session,
                parent=parent,
                may_link=may_link,
                claim=claim,
                marks=marks or None,
                first_day=self.ledger.first_day(claim.per) if claim and claim.per else None,
                **self.ledger.terms(client),
            )
        except StoreError:
            if session and may_link:
                self._link_offline(session, parent, client)
            return self._admit_offline(session, parent, client, claim, marks)
        if reply is None:
            raise too_many_generations()
        stopped, fields, taken, above = decode(reply)
        record = decode_record(fields or [])
        refusal = self.ledger.apply_verdict(claim, *taken) if claim and taken else None
        payers = {session: record} if session else {}
        if session:
            self._remember(session, record, refused=bool(stopped or refusal))
        for member, its_fields in above or ():
            payers[member] = decode_record(its_fields or [])
            if not (stopped or refusal):
                self._cache.learn(member, payers[member])
        caps = [cap for it in payers.items() if (cap := budgets.cap_of(self.clients, *it))]
        by = decode_stop(stopped).by if stopped else None
        return Admission(bool(stopped), record.open_calls, refusal, [*payers], caps, by)

    def caps_of(self, sessions: Sequence[str]) -> list[Cap]:
        return [*filter(None, map(self._cache.of, sessions))]

    def note_history(
        self, session: str, answered: Collection[str], repaired: Collection[str]
    ) -> None:
        self._runner.enqueue(
            "note_history",
            session=session,
            answered=dict.fromkeys(answered, True),
            repaired=dict.fromkeys(repaired, True),
        )

    async def pin_state(self, session: str, route: str) -> PinState:
        return self._current((await self._record(session)).routes.get(route, PinState()))

    async def record_rescue(self, session: str, route: str, rescue: Rescue) -> int:
        given = {"session": session, "route": route, **msgspec.structs.asdict(rescue)}
        if self._runner.problem:  # Else the server may count it even though no reply comes.
            self._runner.enqueue("rescue", vital=False, now=self.now(), **given)
        count: int
        try:
            count, fields = await self._runner.run("rescue", **given)
            self._cache.learn(session, decode_record(fields))
        except StoreError:
            routes, rules = self._cache.recall(session).routes, self._config.sticky
            before = routes.get(route, PinState())
            routes[route], count = pins.after_rescue(before, rescue, self.now(), rules)
        return count

    def note_break(self, session: str, route: str, target: str) -> None:
        broken = self._cache.recall(session).broken = Break(route, target, self.now())
        self._runner.enqueue("note_break", session=session, broken=encode(broken).decode())

    async def take_break(self, session: str, route: str) -> str | None:
        record = await self._record(session)
        if (broken := record.broken) is None or broken.route != route:
            return None
        record.broken = None
        with suppress(StoreError):
            if not await self._runner.run("take_break", session=session):
                return None
        return broken.target if self.now() - broken.at <= pins.BREAK_SECONDS else None

    def owe_results(self, key: str, results: str | None) -> None:
        self._runner.enqueue("owe", vital=True, id=key, results=results)

    async def is_news(self, subject: str, state: str) -> bool:
        return bool(await self._runner.run("is_news", subject=subject, state=state))

    async def owed_results(self, key: str) -> str | None:
        return await self._runner.run("owed", id=key) or None

    async def kept(self, keys: Sequence[str], room: int) -> Mapping[str, Kept]:
        found = await self._runner.run("kept", ids=keys, room=room)
        return {key: Kept(item.encode(), before) for key, item, before in found}

    async def renew(self, keys: Sequence[str], seconds: float) -> Sequence[str]:
        lacking: list[str] = await self._runner.run("renew", ids=keys, seconds=seconds)
        return lacking

    async def keep(self, session: str | None, entries: Mapping[str, Kept], seconds: float) -> None:
        rows = [(key, it.item.decode(), it.before, it.size) for key, it in entries.items()]
        await self._runner.run(
            "keep", session=session, entries=rows, seconds=seconds, most=kept.MOST_BYTES
        )

    def end_turn(
        self, session: str, turn: Turn, *, history: bytes = b"", cut: bool = False
    ) -> None:
        self._runner.enqueue(
            "end_turn",
            session=session,
            client=turn.client,
            route=turn.route,
            calls=effects.opened_by(turn, history, number=0) if turn.tool_calls else (),
            cut=cut,
            served=was_served(turn),
            turn=encode(turn).decode(),
        )

    async def cancel(self, session: str) -> None:
        await self._change("cancel", session)

    async def stop(self, session: str, by: str | None = None) -> None:
        client = identity.client_of(session, self.clients)
        lasts = conversations.WHOLE_STOP_SECONDS if identity.is_inferred(session) else None
        await self._change("stop", session, client=client, lasts=lasts, by=by)

    async def resume(self, session: str) -> None:
        await self._change("resume", session)

    async def set_cap(self, session: str, usd: float, when_spent: WhenSpent | None = None) -> None:
        client = identity.client_of(session, self.clients)
        await self._change("set_cap", session, client=client, usd=repr(usd), when_spent=when_spent)

    async def unpin(self, session: str) -> None:
        await self._change("unpin", session)

    async def delete(self, session: str) -> None:
        await self._change("delete", session)

    async def stop_client(self, client: str, by: str | None = None) -> None:
        await self._change("stop_client", None, client=client, by=by)
        await self._scan("cut_client", client=client)

    async def resume_client(self, client: str) -> None:
        await self._change("resume_client", None, client=client)

    async def allow(self, session: str | None, grant: Grant | None) -> None:
        try:
            allowed = await self._runner.run_with_deadline(
                "allow", grant=grant and encode(grant).decode()
            )
        except StoreError:
            if grant:  # It may be only the reply that was lost.
                self._runner.enqueue("revoke", vital=True, id=grant.id)
            raise
        if not allowed:
            raise StoreError("The session has been deleted.")

    async def revoke(self, grant: str) -> Grant | None:
        revoked = await self._runner.run_with_deadline("revoke_everywhere", id=grant)
        self._cache.learn_revoked([grant] if revoked else [])
        return _decode_grant(revoked) if revoked else None

    async def grants(self) -> Collection[Grant]:
        return [*map(_decode_grant, await self._runner.run("grants"))]

    async def grants_for(self, session: str | None, client: str | None) -> Collection[Grant]:
        found = await self._runner.run("grants_for", session=session, client=client)
        return [*map(_decode_grant, found)]

    async def summary(self, session: str) -> SessionSummary | None:
        return self._summary(*await self._runner.run("summary", session=session))

    async def summaries(
        self, client: str | None, before: float, search: str = ""
    ) -> AsyncIterator[SessionSummary]:
        cursor = repr(before)
        while cursor:
            cursor, found = await self._runner.run("summaries", client=client, before=cursor)
            for session, *rest in found:
                if search in session.lower() and (summary := self._summary(session, *rest)):
                    yield summary

    async def turns(self, session: str, last: int) -> list[Turn]:
        bounds = self._config.sessions
        last, oldest = min(last, bounds.max_turns), self.now() - bounds.retention
        stored, fields = await self._runner.run("turns", session=session, last=last)
        calls = decode_record(fields).open_calls
        return [
            effects.with_answers(_decode_turn(data), int(number), calls)
            for number, at, data in (each.split(" ", 2) for each in stored)
            if float(at) >= oldest
        ]

    async def pin_counts(self) -> Mapping[str, int]:
        counts: Counter[str] = Counter()
        for route, count in await self._runner.run("pin_counts"):
            counts[route] += count
        return +counts

    async def stopped_clients(self) -> Collection[str]:
        return sorted(await self._runner.run("stopped_clients"))

    async def _record(self, session: str) -> SessionRecord:
        """A request's record came with its admission, so it costs no second round trip."""
        if session not in self._cache.admitted:
            with suppress(StoreError):
                fields = await self._runner.run("record", session=session)
                self._cache.learn(session, decode_record(fields))
        return self._cache.recall(session)

    async def _scan(self, step: str, **given: object) -> None:
        cursor = "0"
        while (cursor := await self._runner.run(step, cursor=cursor, **given)) != "0":
            pass

    def _remember(self, session: str, record: SessionRecord, *, refused: bool) -> None:
        cache = self._cache
        if not refused or session in cache:  # Else refusals would crowd out others' pins.
            cache.learn(session, record)
            cache.admitted.add(session)
        if refused and cache.is_stopped(record.parent, self.now()):
            cache.learn_links([(session, record.parent)])

    def _link_offline(self, session: str, parent: str | None, client: str | None) -> None:
        """The child may never name its parent again, so the server is told once it is back."""
        record = self._cache.recall(session)
        if record.parent is None:
            record.parent = parent
            given = {"session": session, "parent": parent, **self.ledger.terms(client)}
            self._runner.enqueue("note_parent", vital=False, may_link=True, **given)

    def _admit_offline(
        self,
        session: str | None,
        parent: str | None,
        client: str | None,
        claim: Claim | None,
        marks: Sequence[str],
    ) -> Admission:
        cache, now = self._cache, self.now()
        stop = cache.stop_over(session, now, marks) or cache.client_stops.get(client or "")
        if stop := stop or cache.stop_over(parent, now):
            return Admission(stopped=True, stopped_by=stop.by)
        if marks:
            self._runner.enqueue("note_conversation", session=session, marks=marks)
        calls = cache.recall(session).open_calls if session and session in cache else ()
        refusal = self.ledger.own.take(claim) if claim else None
        payers = [*dict.fromkeys([*cache.lineage(session), *cache.lineage(parent)])]
        return Admission(False, calls, refusal, payers, self.caps_of(payers))

    async def _change(self, step: str, session: str | None, **given: object) -> None:
        await self._runner.run_with_deadline(step, session=session, **given)
        self._cache.admitted.discard(session or "")
        await self._replica.sync()

    def _current(self, pin_state: PinState) -> PinState:
        if not (pin_state.pin or pin_state.rescues):
            return pin_state
        return pins.as_of(pin_state, self.now(), self._config.sticky)

    def _summary(
        self, session: str, fields: list[str], stop: str | None, running: int, below: list[str]
    ) -> SessionSummary | None:
        if not fields:
            return None
        record = decode_record(fields)
        routes = {route: self._current(pin_state) for route, pin_state in record.routes.items()}
        over = decode_stop(stop) if stop else None
        cap = budgets.cap_of(self.clients, session, record)
        return summarise(session, record, over, routes, below, cap, running=bool(running))
