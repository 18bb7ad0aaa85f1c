"""Keeping room in a client's budget and token limit for its requests in flight.

An attempt starts only while what is spent, and what other requests have reserved, are below the
limit. So only the last request to start can pass it.
"""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from proxy.clients import meter
from proxy.clients.ceiling import Ceiling
from proxy.config import Config, Target
from proxy.core.ledger import Amount, Claim, Refusal, Reservation
from proxy.core.turn import CancelCause
from proxy.relay.context import RequestContext, cancel_error
from proxy.relay.offload import offload
from proxy.telemetry import events

_POLL_SECONDS = 0.1
"""For room that no request here gives up: another replica's, or that of a new minute or period."""
_IDLE_SECONDS = 1.0
"""For a drain, further back in the line."""


class WaitingLine:
    """One client's requests that wait for room. Only the first asks for it."""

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
        ceilings: dict[str, Amount],
        line: WaitingLine,
        is_accepting: Callable[[], bool],
    ) -> None:
        self._ledger = context.services.store.ledger
        self._line, self._is_accepting = line, is_accepting
        self._claim, self._ceilings = claim, ceilings
        self._turn, self._api = context.turn, context.endpoint.api
        self._running: list[str] = []
        self._reserved = self._used = Amount()
        self._answered = False
        self._asking = asyncio.Lock()  # A hedge's two attempts must each count the other's room.

    def follow(self, config: Config) -> None:
        """A request that waits goes by the limits that hold when its turn comes."""
        turn = self._turn
        self._claim = meter.claim_for(config, turn) or Claim(turn.id, self._claim.client)

    async def reserve(self, target: Target | None) -> None:
        """Waits for room: for the request to begin, or for an attempt at a target."""
        begun = target is not None
        with self._line.place() as place:
            while True:
                place.clear()
                if begun or self._line.is_first(place):
                    async with self._asking:
                        if await self._take(target):
                            return
                if not (begun or self._is_accepting()):
                    raise cancel_error(CancelCause.SHUTDOWN, self._api)
                self._line.join(place, ahead=begun)
                asks = begun or self._line.is_first(place)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS if asks else _IDLE_SECONDS):
                        await place.wait()

    def attempt_ended(self, attempt: events.AttemptEnded, used: Amount) -> None:
        self._running.remove(attempt.target)
        self._used += used
        self._reserved = _largest(self._reserved - used, Amount())
        self._answered = self._answered or attempt.result == "ok"
        if self._answered and not self._running:
            self.release()  # The request may yet wait long, for an approval or a slow reader.
            # A follow-up is new work, which what has been spent so far may bar.
            self._used, self._answered = Amount(), False

    def release(self) -> None:
        self._reserved = Amount()
        self._ledger.unreserve(self._claim)
        self._line.wake()

    async def _take(self, target: Target | None) -> bool:
        if target is None:  # With room for the dearest target, a plain fallback never waits.
            return await self._ask(_largest(*self._ceilings.values()), begun=False)
        need = sum((self._ceilings[name] for name in [*self._running, target.name]), Amount())
        has_room = _largest(need, self._reserved) == self._reserved
        if has_room := has_room or await self._ask(need, begun=True):
            self._running.append(target.name)
        return has_room

    async def _ask(self, amount: Amount, *, begun: bool) -> bool:
        claim, used = self._claim, self._used
        verdict = await self._ledger.reserve(Reservation(claim, amount, used))
        if verdict is True:
            self._reserved = _largest(amount - (self._used - used), Amount())
        elif not self._running:
            # Two requests that each kept some room while they waited for more would wait for good.
            self._reserved = Amount()
            self._ledger.unreserve(self._claim)
            if isinstance(verdict, Refusal) and (verdict.limit == "budget" or not begun):
                raise meter.limit_error(verdict, claim, self._api)
        return verdict is True


class Reservations:
    """Outlives a reload, as its lines must."""

    def __init__(self, is_accepting: Callable[[], bool]) -> None:
        self._is_accepting = is_accepting
        self._lines: defaultdict[str, WaitingLine] = defaultdict(WaitingLine)
        self._reservers: dict[str, Reserver] = {}

    def configure(self, config: Config) -> None:
        for reserver in self._reservers.values():
            reserver.follow(config)

    async def price_attempts(self, context: RequestContext) -> None:
        """Works out the most that each target could cost. `context.reserve` keeps room for it."""
        claim, request = context.claim, context.request
        if not (claim and (claim.per or claim.tokens)):
            return
        ceiling = await offload(len(request.body), Ceiling, request)
        line, ceilings = self._lines[claim.client], _ceilings(context, claim, ceiling)
        self._reservers[claim.id] = Reserver(context, claim, ceilings, line, self._is_accepting)
        context.reserve = self._reservers[claim.id].reserve
        context.cleanups.append(lambda: self._reservers.pop(claim.id).release())

    def attempt_ended(self, attempt: events.AttemptEnded, used: Amount) -> None:
        if reserver := self._reservers.get(attempt.id):
            reserver.attempt_ended(attempt, used)


def wait_for_budget(context: RequestContext) -> Awaitable[None] | None:
    return context.reserve(None) if context.reserve else None


def _ceilings(context: RequestContext, claim: Claim, ceiling: Ceiling) -> dict[str, Amount]:
    config, now, ceilings = context.services.config, context.services.store.now(), {}
    for target in context.route.targets:
        tariff = config.tariff(target, context.request.model) if claim.per else None
        provider = config.providers[target.provider]
        usd = max(tariff(it, now) for it in ceiling.bills(target, provider)) if tariff else 0.0
        ceilings[target.name] = Amount(usd, ceiling.tokens(target) if claim.tokens else 0)
    return ceilings


def _largest(*amounts: Amount) -> Amount:
    return Amount(max(it.usd for it in amounts), max(it.tokens for it in amounts))
