"""Which targets a request tries, in what order, and how long each may take."""

import hashlib
import math
from collections.abc import Collection
from typing import Protocol

from msgspec import Struct

from proxy.config import Route, Target, Timeouts
from proxy.config.routes import Member, Pool
from proxy.core.failure import ProxyError
from proxy.core.request import Request
from proxy.core.turn import Routing
from proxy.formats import FORMATS

_SILENT_THINKING = 300.0


class Eligibility(Protocol):
    """Which targets can take a request."""

    def may_take(self, target: Target) -> bool:
        """Cheap, and may be too hopeful."""

    def takes(self, target: Target) -> bool:
        """Certain, and may cost a translation."""

    def no_target(self) -> ProxyError: ...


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


def plan(
    route: Route,
    request: Request,
    eligible: Eligibility,
    session: str,
    pinned_to: str | None,
    broke: str | None,
    among: Collection[str] | None = None,
) -> Plan:
    """The first choice surely takes the request. Each of the others is asked in its turn."""
    ordered = order_for(route, session)
    able = [*filter(eligible.may_take, ordered)]
    if among is not None:
        able = [each for each in able if each.name in among]
    if request.endpoint.embeds:
        able, pinned_to = _with_primarys_model(route, able), None

    primary = ordered[0]
    if able and able[0] is primary and not (pinned_to or broke) and eligible.takes(primary):
        return Plan(tuple(able), primary, primary, primary, Routing.PRIMARY, False)

    openers = [each for each in able if not each.only_for]
    pinned = next((each for each in openers if each.name == pinned_to and each.may_pin), None)
    if pinned and eligible.takes(pinned):
        first, home, routing = pinned, openers[0], Routing.PINNED
        others = [each for each in able if each is not home] + [home]
    elif taker := next(filter(eligible.takes, openers), None):
        first = home = taker
        unfit = openers[: openers.index(taker)]
        others = [each for each in able if each not in unfit]
        routing = Routing.PRIMARY if first is primary else Routing.DIVERTED
    else:
        raise eligible.no_target()
    targets = (first, *(each for each in others if each is not first))

    after = next((at for at, each in enumerate(targets, start=1) if each.name == broke), 0)
    turned = targets[after:] + targets[:after]
    return Plan(turned, first, primary, home, routing, after > 0)


def is_stranded(route: Route, disabled: Collection[str]) -> bool:
    """Whether every target at which a request could start is at a disabled provider."""
    return all(each.provider in disabled for each in route.targets if not each.only_for)


def order_for(route: Route, session: str) -> tuple[Target, ...]:
    """Pools go by rendezvous hashing: removing a member moves only the sessions that had it."""
    if not route.has_pools:
        return route.targets
    ordered: list[Target] = []
    for step in route.steps:
        if isinstance(step, Pool):
            ordered += sorted(step.pool, key=lambda member: _distance(session, member))
        else:
            ordered.append(step)
    return tuple(ordered)


def _distance(session: str, member: Member) -> float:
    # A default name gains or loses its model as the provider's other members come and go.
    name = f"{member.provider}/{member.model}" if member.name == member.provider else member.name
    digest = hashlib.blake2b(f"{session}\0{name}".encode(), digest_size=6).digest()
    uniform = (int.from_bytes(digest) + 1) / (2**48 + 1)
    return -math.log(uniform) / member.weight


def _with_primarys_model(route: Route, able: list[Target]) -> list[Target]:
    """Vectors from two models cannot be compared."""
    model = route.targets[0].base_model
    same = [each for each in able if each.base_model == model]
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
    is_default = "first_token" not in timeouts.model_fields_set
    if is_default and FORMATS[request.endpoint.api].thinks_in_silence(request):
        return "first_token", _SILENT_THINKING
    return "first_token", timeouts.first_token
