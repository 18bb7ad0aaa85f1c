"""Holding clients and sessions to their limits, and charging them for every attempt."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog
from msgspec.structs import replace

from proxy.clients import ceiling
from proxy.config import Config, Route, Target
from proxy.config.prices import stated_cost
from proxy.core.bounded import Bounded
from proxy.core.clock import Clock
from proxy.core.failure import FailureKind, ProxyError
from proxy.core.ledger import Amount, Charge, Claim, Refusal, WhenSpent
from proxy.core.request import Request
from proxy.core.session import Admission
from proxy.core.text import shorten
from proxy.core.turn import Turn, known_cost
from proxy.core.usage import Bill, Line, Usage
from proxy.formats import final_error, json
from proxy.formats.requests import may_report_tokens
from proxy.relay.context import RequestContext
from proxy.store import Store
from proxy.store.clients import Clients
from proxy.telemetry import events
from proxy.translation import estimate

# The provider had the prompt and did not refuse it, so it may well bill for it.
_BILLABLE = ("ok", "cancelled", FailureKind.TIMEOUT)
_BROKEN = (FailureKind.CONNECTION, FailureKind.MALFORMED)
_AT_WORK_SECONDS = 0.5
"""An attempt that breaks sooner, with nothing to show, is taken to have reached no model."""
_MOST_PRICINGS = 1024
_SOME_TOKENS = Bill([Line(Usage(1, 1))])

log = structlog.get_logger()


def claim_for(clients: Clients, turn: Turn) -> Claim | None:
    client = clients.named(turn.client)
    if client is None or not client.is_limited:
        return None
    limits, budget = client.limits, client.budget
    return Claim(
        turn.id,
        turn.client or "",
        limits.requests_per_minute,
        limits.tokens_per_minute,
        limits.concurrent,
        budget.usd if budget else None,
        budget.per if budget else None,
        budget.when_spent if budget else WhenSpent.REFUSE,
    )


def claim_limits(context: RequestContext) -> None:
    context.claim = claim_for(context.services.store.clients, context.turn)


def claim_caps(context: RequestContext, admission: Admission) -> None:
    context.payers = admission.payers
    if admission.caps:
        claim = context.claim or Claim(context.turn.id, context.turn.client or "")
        context.claim = replace(claim, caps=tuple(admission.caps))


def claim_new_budgets(context: RequestContext) -> bool:
    """Brings its claim's budgets up to date, and returns whether any is new to it.

    Its other limits stay as they were, since it may hold a place under them.
    """
    store, turn = context.services.store, context.turn
    before = context.claim or Claim(turn.id, turn.client or "")
    known = {cap.session for cap in before.caps}
    caps = store.caps_of([it for it in context.payers if it not in known])
    own = claim_for(store.clients, turn) or Claim(turn.id, before.client)
    claim = replace(
        before, usd=own.usd, per=own.per, when_spent=own.when_spent, caps=(*before.caps, *caps)
    )
    if claim != before:
        context.claim = claim
    return bool(caps or (claim.per and not before.per))


def limit_error(refusal: Refusal, claim: Claim, api: str) -> ProxyError:
    if refusal.session is not None:
        message = (
            "This session, or one that it is part of, has spent its budget. To go on, an operator "
            "can raise it with `backstay sessions budget ID USD`."
        )
        return final_error(api, "budget_exceeded", message)
    if refusal.limit == "budget":
        message = (
            f"This client has spent its budget for the {claim.per}. To go on, an operator can "
            "raise its `budget.usd`."
        )
        return final_error(api, "budget_exceeded", message)
    message = f"Client '{claim.client}' is at its limits.{refusal.limit}."
    headers = {"retry-after": str(max(math.ceil(refusal.wait), 1))}
    return ProxyError(429, "rate_limit_exceeded", message, retryable=True, headers=headers)


def require_prices(context: RequestContext) -> None:
    """`check` cannot know which names a glob will be sent, and a budget must have no free model."""
    if not (context.claim and context.claim.has_budget):
        return
    config, request = context.services.config, context.request
    for target in context.route.targets:
        if key := _missing_price(config, target, request, context.services.store.now()):
            message = (
                f"This request is under a budget, and '{shorten(request.model, 200)}' has no "
                f"known price at target '{target.name}'. An operator must set its `{key}`."
            )
            raise final_error(request.endpoint.api, "price_unknown", message)


def _missing_price(config: Config, target: Target, request: Request, now: float) -> str | None:
    extra = request.endpoint.extra
    if target.objection or (extra and not request.endpoint.api_among(target.formats)):
        return None
    tariff = config.tariff(target, request.model)
    if not _is_sold_whole(request) or target.has_request_price:
        return None if tariff else "price"
    # A listed price may be by the hour or the character, which nothing here counts.
    by_tokens = target.price or (tariff and tariff(_SOME_TOKENS, now))
    return None if by_tokens and may_report_tokens(request) else "price: {request: USD}"


def _is_sold_whole(request: Request) -> bool:
    """Whether its cost may have nothing to do with tokens."""
    return request.endpoint.extra is not None and request.endpoint.extra.tokens != "always"


class _Pricing:
    """What one model costs at one target, under one config."""

    def __init__(self, config: Config, route: Route, name: str, model: str) -> None:
        self.config = config
        self.target = target = next(it for it in route.targets if it.name == name)
        self._tariff = config.tariff(target, model)
        self._preset = None if target.price else config.providers[target.provider].preset

    def cost(self, request: Request, usage: Usage, now: Clock) -> float | None:
        if self._preset and (stated := stated_cost(self._preset, usage.bill)) is not None:
            return stated
        if not self._tariff:
            return None
        bill = usage.bill
        if asked := ceiling.terms(request, self.target):
            bill = replace(bill, terms={**asked, **bill.terms})
        if request.endpoint.extra:
            bill = replace(bill, pieces=ceiling.pieces(request, self.target))
        return self._tariff(bill, now())


@dataclass(frozen=True, slots=True)
class Meter:
    context_of: Callable[[str], RequestContext | None]
    store: Store
    bus: events.Bus
    on_charged: Callable[[events.AttemptEnded, Amount], None]
    """For a request that has a claim."""
    _pricings: Bounded[tuple[str, str, str], _Pricing] = field(
        default_factory=lambda: Bounded(_MOST_PRICINGS)
    )
    _unpriced: set[tuple[str, str]] = field(default_factory=set)

    def forget_prices(self) -> None:
        """At a reload, since each would keep its whole config in memory."""
        self._pricings.clear()

    def charge(self, attempt: events.AttemptEnded) -> None:
        if (context := self.context_of(attempt.id)) is None:
            return
        # By the config that the request began under, whatever has been reloaded since.
        config, request, turn = context.services.config, context.request, context.turn
        key = route, name, model = attempt.route, attempt.target, request.model
        if (pricing := self._pricings.get(key)) is None or pricing.config is not config:
            pricing = self._pricings[key] = _Pricing(config, context.route, name, model)
        target, usd = pricing.target, 0.0
        if usage := _used(attempt, request, target, turn):
            cost = pricing.cost(request, usage, self.store.now)
            if cost is None and (route, name) not in self._unpriced:
                self._unpriced.add((route, name))
                log.warning("price.unknown", route=route, target=name, model=attempt.model)
            usd, unpriced = cost or 0.0, cost is None or _is_untold(attempt, request, target)
            if context.claim and context.claim.has_budget and _goes_on(attempt, request, target):
                usd = ceiling.Ceiling(request).usd(config, target, self.store.now())
            payers = context.payers[1:] if context.forgotten else context.payers
            charge = Charge(attempt.client, route, name, usage, usd, unpriced, payers)
            self.store.ledger.charge(charge)
            _note_cost(turn, charge)
            if usd:
                self.bus.emit(events.Charged(charge))
        if not request.stream:
            context.writer.headers["x-backstay-cost-usd"] = _in_digits(turn.usd)
        if context.claim:
            self.on_charged(attempt, Amount(usd, usage.total if usage else 0))


def _note_cost(turn: Turn, charge: Charge) -> None:
    usd, attempts = known_cost(charge.usd, charge.unpriced), turn.attempts
    attempts[-1] = replace(attempts[-1], usage=charge.usage, usd=usd, unpriced=charge.unpriced)
    turn.usd = known_cost((turn.usd or 0.0) + charge.usd, charge.unpriced or turn.usd is None)


def _in_digits(usd: float | None) -> str:
    return "unknown" if usd is None else f"{usd:.12f}".rstrip("0").rstrip(".")


def _used(
    attempt: events.AttemptEnded, request: Request, target: Target, turn: Turn
) -> Usage | None:
    if request.endpoint.counts_tokens or not attempt.sent:
        return None
    reported = attempt.usage or Usage()
    # Output is reported at the end, which this answer may not have reached.
    is_final = attempt.result == "ok" and reported.output
    if is_final and reported.prompt:
        return reported
    broke_at_work = attempt.result in _BROKEN and turn.attempts[-1].duration >= _AT_WORK_SECONDS
    if not (reported.total or attempt.length or attempt.result in _BILLABLE or broke_at_work):
        return None
    has_all_it_reports = _is_sold_whole(request) and (attempt.result == "ok" or not request.stream)
    if has_all_it_reports and (reported.total or (target.price and target.price.request)):
        return reported
    prompt = 0 if reported.prompt else ceiling.prompt_tokens(request)
    output = 0 if is_final else max(estimate.tokens_in_text(attempt.length) - reported.output, 0)
    if not (prompt or output):
        return reported
    first, *others = (bill := reported.bill).lines
    first = replace(first, tokens=first.tokens + Usage(prompt, output))
    return replace(bill, lines=[first, *others]).usage()


def _is_untold(attempt: events.AttemptEnded, request: Request, target: Target) -> bool:
    """Whether an estimate of its tokens may miss most of its cost."""
    if attempt.usage:
        return False
    if _is_sold_whole(request):
        return not target.has_request_price
    return _goes_on(attempt, request, target)


def _goes_on(attempt: events.AttemptEnded, request: Request, target: Target) -> bool:
    """A response in the background is finished at the provider, where the proxy never sees it."""
    if attempt.usage or request.endpoint.extra or not request.endpoint.api_among(target.formats):
        return False
    return json.field(request.fields, "background") is True
