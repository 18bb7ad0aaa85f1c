"""Keeping room in budgets and in a client's token limit for the requests in flight.

An attempt starts only while what is spent, and what other requests have reserved, are below the
limit. So only the last request to start can pass it.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from weakref import WeakValueDictionary

from msgspec.structs import replace

from proxy.clients import meter
from proxy.clients.ceiling import Ceiling
from proxy.config import Target
from proxy.core.failure import ProxyError
from proxy.core.ledger import Amount, Claim, Refusal, Reservation, WhenSpent
from proxy.core.turn import CancelCause
from proxy.relay.context import RequestContext, cancel_error
from proxy.relay.offload import offload
from proxy.relay.planning import choose_targets
from proxy.telemetry import events

_POLL_SECONDS = 0.1
"""For room that no request here gives up: another replica's, or that of a new minute or period."""
_IDLE_SECONDS = 1.0
"""For a drain or an outage of the store, further back in the line."""


class WaitingLine:
    """The requests that wait for room in the same accounts. Only the first asks for it."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[asyncio.Event, None] = OrderedDict()

    def is_first(self, place: asyncio.Event) -> bool:
        return next(iter(self._waiting), place) is place

    def join(self, place: asyncio.Event, *, ahead: bool) -> None:
        if place not in self._waiting:
            self._waiting[place] = None
            self._waiting.move_to_end(place, last=not ahead)

    @contextmanager
    def place(self) -> Iterator[asyncio.Event]:
        place = asyncio.Event()
        try:
            yield place
        finally:
            if place in self._waiting:
                del self._waiting[place]
                self.wake()

    def wake(self) -> None:
        if self._waiting:
            next(iter(self._waiting)).set()


class Reserver:
    """Keeps one request's reservation as large as its attempts need."""

    def __init__(
        self,
        context: RequestContext,
        claim: Claim,
        line: WaitingLine,
        is_accepting: Callable[[], bool],
    ) -> None:
        self._ledger = context.services.store.ledger
        self._line, self._is_accepting = line, is_accepting
        self._context, self._claim = context, claim
        self._ceilings = {target.name: Amount() for target in context.route.targets}
        self._api = context.endpoint.api
        self._reserved = self._used = Amount()
        self._answered = self._is_follow_up = False
        self._left: set[str | None] = set()
        """The caps, and as None its client's budget, that it has left for the free targets."""
        self.spent: Refusal | None = None
        """A spent budget that has left it only those targets."""
        self._lock = asyncio.Lock()  # A hedge's two attempts must each count the other's room.

    def follow(self) -> None:
        """A request that waits goes by the limits that hold when its turn comes."""
        context = self._context
        assert context.claim
        claim = meter.claim_for(context.services.store.clients, context.turn)
        claim = claim or Claim(context.claim.id, context.claim.client)
        self._claim = self._without_left(replace(claim, caps=context.claim.caps))

    def cover_attempts(self, line: WaitingLine) -> None:
        """Takes room for those under way, in a budget that is new to it."""
        self._line = line
        self._set_ceilings(Ceiling(self._context.request))  # Now, before another takes the room.
        self._reserve_running()

    @property
    def targets(self) -> Collection[str]:
        """Those that it may be sent to. They become fewer if a budget is spent."""
        return self._ceilings.keys()

    async def reserve(self, target: Target | None) -> None:
        """Waits for room: for the request to begin, or for an attempt at a target."""
        if target is None:
            await self._measure()
        while not await self._wait_in(self._line, target):
            pass

    def attempt_ended(self, attempt: events.AttemptEnded, used: Amount) -> None:
        self._used += used
        self._reserved = _largest(self._reserved - used, Amount())
        self._answered = self._answered or attempt.result == "ok"
        if self._answered and not self._context.asking:
            self.release()  # The request may yet wait long, for an approval or a slow reader.
            # A follow-up is new work, which what has been spent so far may bar.
            self._used, self._answered, self._is_follow_up = Amount(), False, True

    def release(self) -> None:
        self._reserved = Amount()
        self._ledger.unreserve(self._claim)
        self._line.wake()

    async def _wait_in(self, line: WaitingLine, target: Target | None) -> bool:
        """False if a new cap has moved it to another line, lest it hold up other sessions."""
        begun, connected_at = target is not None, time.monotonic()
        with line.place() as place:
            while line is self._line:
                place.clear()
                # A share may never have room for the first in line, and yet have it for this one.
                is_cut_off = self._ledger.is_cut_off and self._claim.has_budget
                if begun or is_cut_off or line.is_first(place):
                    async with self._lock:
                        if await self._take(target):
                            return True
                if not is_cut_off or self._context.asking:
                    connected_at = time.monotonic()
                elif time.monotonic() - connected_at > self._patience():
                    raise _store_unavailable()
                if not (begun or self._is_accepting()):
                    raise cancel_error(CancelCause.SHUTDOWN, self._api)
                line.join(place, ahead=begun)
                asks = begun or line.is_first(place)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS if asks else _IDLE_SECONDS):
                        await place.wait()
        return False

    def _patience(self) -> float:
        """It waits for the store as long as it would for a target."""
        timeouts = self._context.services.config.timeouts
        return timeouts.response if self._context.request.stream else timeouts.unstreamed

    async def _measure(self) -> None:
        """Afresh for a follow-up, whose prompt is longer."""
        request = self._context.request
        self._set_ceilings(await offload(len(request.body), Ceiling, request))

    def _set_ceilings(self, ceiling: Ceiling) -> None:
        context = self._context
        config, now = context.services.config, context.services.store.now()
        for target in context.route.targets:
            if target.name in self._ceilings:
                usd = ceiling.usd(config, target, now) if self._claim.has_budget else 0.0
                tokens = ceiling.tokens(target) if self._claim.tokens else 0
                self._ceilings[target.name] = Amount(usd, tokens)

    async def _take(self, target: Target | None) -> bool:
        if target is None:  # With room for the dearest target, a plain fallback never waits.
            return await self._ask(_largest(*self._ceilings.values()), begun=False)
        need = self._need_of([*self._context.asking, target.name])
        has_room = _largest(need, self._reserved) == self._reserved
        return has_room or await self._ask(need, begun=True)

    def _need_of(self, targets: Iterable[str]) -> Amount:
        return sum((self._ceilings[name] for name in targets), Amount())

    def _reserve_running(self) -> None:
        """No budget has granted this room, so no further attempt may use it without asking."""
        self._reserved = Amount()
        self._ledger.reserve_anyway(self._claim, self._need_of(self._context.asking))

    async def _ask(self, amount: Amount, *, begun: bool) -> bool:
        claim, used = self._claim, self._used
        verdict = await self._ledger.reserve(Reservation(claim, amount, used))
        if claim != self._claim:  # The verdict went by limits that have changed meanwhile.
            self._reserve_running()
            return False
        if verdict is True:
            self._reserved = _largest(amount - (self._used - used), Amount())
        elif not self._context.asking:
            # Two requests that each kept some room while they waited for more would wait for good.
            self._reserved = Amount()
            self._ledger.unreserve(self._claim)
            if isinstance(verdict, Refusal) and self._may_go_free(verdict):
                if begun:  # Its next try is planned with the free targets.
                    message = "A budget was spent during this request. Send it again."
                    raise ProxyError(503, "proxy_overloaded", message, retryable=True)
                self._go_free(verdict)
                return await self._take(None)
            waits_out_rates = begun or self._is_follow_up
            if isinstance(verdict, Refusal) and (verdict.limit == "budget" or not waits_out_rates):
                raise meter.limit_error(verdict, claim, self._api)
        return verdict is True

    def _may_go_free(self, refusal: Refusal) -> bool:
        claim = self._claim
        budget = next((it for it in claim.caps if it.session == refusal.session), claim)
        allows = refusal.limit == "budget" and budget.when_spent is WhenSpent.FREE
        return allows and any(not it.usd for it in self._ceilings.values())

    def _go_free(self, refusal: Refusal) -> None:
        """Its other budgets still have their say, since one of them may refuse everything."""
        self.spent = refusal
        for name in [name for name, it in self._ceilings.items() if it.usd]:
            del self._ceilings[name]
        self._left.add(refusal.session)
        self._claim = self._without_left(self._claim)

    def _without_left(self, claim: Claim) -> Claim:
        claim = replace(claim, caps=tuple(it for it in claim.caps if it.session not in self._left))
        return replace(claim, usd=None, per=None) if None in self._left else claim


class Reservations:
    """Outlives a reload, as its lines must."""

    def __init__(
        self, requests: Iterable[RequestContext], is_accepting: Callable[[], bool]
    ) -> None:
        self._requests, self._is_accepting = requests, is_accepting
        self._lines: WeakValueDictionary[tuple[str, ...], WaitingLine] = WeakValueDictionary()
        self._reservers: dict[str, Reserver] = {}

    def follow_limits(self) -> None:
        """Holds the requests in flight to limits that have changed, or have just been set."""
        for context in self._requests:
            is_new = meter.claim_new_budgets(context)
            if reserver := self._reservers.get(context.turn.id):
                reserver.follow()
            if is_new and context.turn.route and not context.endpoint.counts_tokens:
                self._reserver_for(context).cover_attempts(self._line_for(context))

    def wait_for_budget(self, context: RequestContext) -> Awaitable[None] | None:
        """From here on, `context.reserve` keeps room for the most that it could cost."""
        claim = context.claim
        return self._begin(context, claim) if claim and (claim.has_budget or claim.tokens) else None

    def attempt_ended(self, attempt: events.AttemptEnded, used: Amount) -> None:
        if reserver := self._reservers.get(attempt.id):
            reserver.attempt_ended(attempt, used)

    def _line_for(self, context: RequestContext) -> WaitingLine:
        assert context.claim
        return self._lines.setdefault(tuple(context.claim.accounts), WaitingLine())

    def _reserver_for(self, context: RequestContext) -> Reserver:
        if reserver := self._reservers.get(context.turn.id):
            return reserver
        claim, line = context.claim, self._line_for(context)
        assert claim
        self._reservers[claim.id] = reserver = Reserver(context, claim, line, self._is_accepting)
        context.reserve = reserver.reserve
        context.cleanups.append(partial(self._end, context))
        context.affordable = reserver.targets
        return reserver

    async def _begin(self, context: RequestContext, claim: Claim) -> None:
        reserver = self._reserver_for(context)
        await reserver.reserve(None)
        if reserver.spent:
            try:
                await choose_targets(context)
            except ProxyError:  # No free target can take it.
                raise meter.limit_error(reserver.spent, claim, context.endpoint.api) from None

    def _end(self, context: RequestContext) -> None:
        self._reservers.pop(context.turn.id).release()
        context.reserve = None  # Or the two would keep the body until a collection.


def _store_unavailable() -> ProxyError:
    message = (
        "backstay cannot reach Redis, and this request could cost more than it may spend of the "
        "budget meanwhile. Send it again, or with a lower limit on its output."
    )
    return ProxyError(503, "store_unavailable", message, retryable=True)


def _largest(*amounts: Amount) -> Amount:
    return Amount(max(it.usd for it in amounts), max(it.tokens for it in amounts))
