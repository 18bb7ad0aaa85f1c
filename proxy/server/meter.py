"""Holding clients to their limits, and charging them for every attempt."""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from proxy.config import Config, Route, Target
from proxy.dialects import for_good
from proxy.model.api import Api
from proxy.model.failure import ProxyError
from proxy.model.ledger import Charge, Claim, Refusal
from proxy.model.request import Request
from proxy.model.text import shorten
from proxy.model.turn import Turn
from proxy.model.usage import Usage
from proxy.server.flights import Flights
from proxy.store import Store
from proxy.telemetry import events
from proxy.translation import estimate

# The provider had the prompt and did not refuse it, so it may well bill for it.
_BILLABLE = ("ok", "cancelled")
_NOTHING = Usage()


def claim_for(config: Config, turn: Turn) -> Claim | None:
    client = config.clients.get(turn.client or "")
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
    )


def error_for_refusal(refusal: Refusal, claim: Claim, api: Api) -> ProxyError:
    if refusal.limit == "budget":
        message = f"This client has spent its budget for the {claim.per}."
        return for_good(api, "budget_exceeded", message)
    message = f"Client '{claim.client}' is at its limits.{refusal.limit}."
    headers = {"retry-after": str(max(math.ceil(refusal.wait), 1))}
    return ProxyError(429, "rate_limit_exceeded", message, retryable=True, headers=headers)


def require_prices(config: Config, route: Route, request: Request) -> None:
    """`check` cannot know which names a glob will be sent, and a budget must have no free model."""
    for target in route.targets:
        if config.tariff(target, request.model) is None:
            message = (
                f"This client has a budget, and '{shorten(request.model, 200)}' has no known "
                f"price at target '{target.name}'. An operator must set its `price`."
            )
            raise for_good(request.endpoint.api, "price_unknown", message)


@dataclass(frozen=True, slots=True)
class Meter:
    flights: Flights
    store: Store
    bus: events.Bus

    def charge(self, event: events.AttemptEnded) -> None:
        flight = self.flights.get(event.id)
        if flight is None or flight.admitted is None:
            return
        # By the config that the request began under, whatever has been reloaded since.
        config, route, request = flight.admitted
        if usage := _used(event, request):
            tariff = config.tariff(_target(route, event.target), request.model)
            usd = tariff(usage, self.store.now()) if tariff else 0.0
            charge = Charge(flight.turn.client, event.route, event.target, usage, usd)
            self.store.ledger.charge(charge)
            if usd:
                self.bus.emit(events.Charged(charge))


def _used(attempt: events.AttemptEnded, request: Request) -> Usage | None:
    if estimate.counts_tokens(request.endpoint):
        return None
    reported = None if attempt.usage == _NOTHING else attempt.usage
    if reported and attempt.result == "ok":
        return reported
    output = estimate.tokens_in_text(attempt.length)
    if reported:  # Output is reported at the end, which this answer did not reach.
        return replace(reported, output=max(reported.output, output))
    if output or attempt.result in _BILLABLE:
        return Usage(estimate.tokens_in_body(request.body), output)
    return None


def _target(route: Route, name: str) -> Target:
    for target in route.targets:
        if target.name == name:
            return target
    raise KeyError(name)
