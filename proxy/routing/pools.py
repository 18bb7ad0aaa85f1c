"""Each session's own order of a route's targets."""

import hashlib
import math

from proxy.config import Route, Target
from proxy.config.routes import Member, Pool


def order_for(route: Route, session: str) -> tuple[Target, ...]:
    """Rendezvous hashing: removing a member moves only the sessions that had it first."""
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
