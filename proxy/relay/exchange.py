"""Everything that the relay needs to know about one request."""

from dataclasses import dataclass

from proxy.config import Route
from proxy.model.request import Caller, Request
from proxy.model.session import Session
from proxy.model.turn import Turn
from proxy.relay.budget import Budget
from proxy.relay.writer import Writer


@dataclass(frozen=True, slots=True)
class Exchange:
    request: Request
    caller: Caller
    route: Route
    session: Session | None
    turn: Turn
    writer: Writer
    budget: Budget
    arrived: float
    """By `time.perf_counter`."""
