"""Which targets a request tries, in what order, and how long each may take."""

from msgspec import Struct

from proxy.config import Route, Target, Timeouts
from proxy.core.api import CHAT, EMBEDDINGS
from proxy.core.failure import ProxyError
from proxy.core.request import Request
from proxy.core.turn import Routing
from proxy.formats import json
from proxy.routing import pools
from proxy.translation.continuation import asking
from proxy.translation.variants import RequestVariants

_HIGH_EFFORTS = ("high", "xhigh", "max")
_SILENT_THINKING = 300.0


class Plan(Struct, frozen=True):
    targets: tuple[Target, ...]
    first_choice: Target
    primary: Target
    home: Target
    """The primary or, if that cannot take the request, the first target that can."""
    routing: Routing
    """What it is called if the first choice answers."""
    after_break: bool
    """Whether it starts further down, because the session's last stream broke."""
    continues: bool
    """Whether another target may finish its text, if that breaks."""


def plan(
    route: Route,
    request: Request,
    variants: RequestVariants,
    session: str,
    pinned_to: str | None,
    broke: str | None,
) -> Plan:
    """The first choice surely takes the request. Each of the others is asked in its turn."""
    ordered = pools.order_for(route, session)
    able = [*filter(variants.may_take, ordered)]
    if request.endpoint is EMBEDDINGS:
        able, pinned_to = _with_primarys_model(route, request, able), None

    continues = route.continues and request.stream and asking.is_plain_text(request)
    primary = ordered[0]
    if able and able[0] is primary and not (pinned_to or broke) and variants.takes(primary):
        return Plan(tuple(able), primary, primary, primary, Routing.PRIMARY, False, continues)

    openers = [each for each in able if not each.only_for]
    pinned = next((each for each in openers if each.name == pinned_to and each.may_pin), None)
    if pinned and variants.takes(pinned):
        first, home, routing = pinned, openers[0], Routing.PINNED
        others = [each for each in able if each is not home] + [home]
    elif taker := next(filter(variants.takes, openers), None):
        first = home = taker
        unfit = openers[: openers.index(taker)]
        others = [each for each in able if each not in unfit]
        routing = Routing.PRIMARY if first is primary else Routing.DIVERTED
    else:
        raise variants.no_target()
    targets = (first, *(each for each in others if each is not first))

    after = next((at for at, each in enumerate(targets, start=1) if each.name == broke), 0)
    turned = targets[after:] + targets[:after]
    return Plan(turned, first, primary, home, routing, after > 0, continues)


def _with_primarys_model(route: Route, request: Request, able: list[Target]) -> list[Target]:
    """Vectors from two models cannot be compared."""
    model = route.targets[0].model or request.model
    same = [each for each in able if (each.model or request.model) == model]
    if able and not same:
        message = f"No target of route '{route.name}' serves embeddings from '{model}'."
        raise ProxyError(400, "no_target", message)
    return same


def patience(request: Request, timeouts: Timeouts, *, last: bool) -> tuple[str, float]:
    """The time-out that bounds the wait for an attempt's first content: its name and length."""
    if last:
        return "response", timeouts.response
    if not request.stream:
        return "unstreamed", timeouts.unstreamed
    if request.endpoint is CHAT and "first_token" not in timeouts.model_fields_set:
        thinks_in_silence = json.field(request.fields, "reasoning_effort") in _HIGH_EFFORTS
        if thinks_in_silence:
            return "first_token", _SILENT_THINKING
    return "first_token", timeouts.first_token
