"""Which targets a request tries, in what order, and how long each may take."""

from dataclasses import dataclass

from proxy.config import Config, Route, Target, Timeouts
from proxy.dialects import json
from proxy.model.api import CHAT, EMBEDDINGS
from proxy.model.failure import ProxyError
from proxy.model.request import Request
from proxy.model.turn import Routing

_HIGH_EFFORTS = ("high", "xhigh", "max")
_SILENT_THINKING = 300.0


@dataclass(frozen=True, slots=True)
class Plan:
    targets: tuple[Target, ...]
    home: Target
    """The primary or, if that cannot take the request, the first target that can."""
    routing: Routing
    """What it is called if the first of `targets` answers."""


def plan(config: Config, route: Route, request: Request, pinned_to: str | None) -> Plan:
    endpoint = request.endpoint
    able = [each for each in route.targets if endpoint.api in config.providers[each.provider].api]
    if not able:
        message = f"No target of route '{route.name}' speaks the {endpoint.api} format."
        raise ProxyError(400, "no_target", message)

    home = able[0]
    if endpoint is EMBEDDINGS:
        # Vectors from two models cannot be compared.
        model = route.targets[0].model or request.model
        able = [each for each in able if (each.model or request.model) == model]
        if not able:
            message = f"No target of route '{route.name}' serves embeddings from '{model}'."
            raise ProxyError(400, "no_target", message)
    elif pinned := next((each for each in able if each.name == pinned_to), None):
        others = [each for each in (*able[1:], home) if each is not pinned]
        return Plan((pinned, *others), home, Routing.PINNED)
    routing = Routing.PRIMARY if able[0] is route.targets[0] else Routing.DIVERTED
    return Plan(tuple(able), home, routing)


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
