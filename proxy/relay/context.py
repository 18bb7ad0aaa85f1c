"""The one object that holds a request from its arrival to its end. Its phases fill it in."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from aiohttp import web

from proxy.config import Config, Route, Target
from proxy.core.clock import Clock
from proxy.core.failure import ProxyError
from proxy.core.ledger import Claim
from proxy.core.request import Caller, Endpoint, Request
from proxy.core.session import Session
from proxy.core.turn import CancelCause, Notes, Turn, new_request_id
from proxy.formats import final_error
from proxy.relay.health import Health
from proxy.relay.memory import MemoryLimit, MemoryReservation
from proxy.relay.outlet import Outlet
from proxy.relay.writer import Writer
from proxy.routing.plan import Plan
from proxy.sessions.loops import Loop
from proxy.sessions.transcript import Transcript
from proxy.store import Store
from proxy.telemetry.events import Bus, RequestStarted
from proxy.translation.variants import RequestVariants
from proxy.transport.provider import Upstreams


@dataclass(frozen=True, slots=True)
class Services:
    """What the requests under one config share. A reload does not change a request's."""

    config: Config
    upstreams: Upstreams
    store: Store
    health: Health
    memory: MemoryLimit
    bus: Bus
    clock: Clock


class RequestContext:
    """Nothing that it holds may refer back to it: a cycle would keep the body in memory."""

    # Each exists once its phase has run.
    caller: Caller
    request: Request
    route: Route
    variants: RequestVariants
    plan: Plan
    continues: bool
    """Whether another target may finish its text, if that breaks."""

    # Most requests leave most of these as they are, and then have no copy of their own.
    in_cohort = False
    """Whether others arrived with it."""
    session: Session | None = None
    parent: str | None = None
    run: str | None = None
    """The session that its base URL names."""
    unattended = False
    """Whether that is the base URL of `backstay run`."""
    loop: Loop | None = None
    """The loop that its history ends in, if that one's calls are to be held."""
    payers: Sequence[str] = ()
    """The sessions whose spending it adds to: its own, and that one's ancestors."""
    body = b""
    """As the client sent it, with any kept items put in. `request` may have been repaired."""
    claim: Claim | None = None
    """Its share of its client's limits, and of its sessions' caps."""
    claimed = False
    asking: tuple[str, ...] = ()
    """The targets at which it has an attempt under way: two in a hedge."""
    reserve: Callable[[Target | None], Awaitable[None]] | None = None
    """Waits for room in its budgets: for the request, or for an attempt at a target."""
    affordable: Collection[str] | None = None
    """The targets that its budgets leave it, if it has any budget."""
    pinned_to: str | None = None
    broke: str | None = None
    """The target whose stream has just broken for this session."""
    cancels = 0
    """How often backstay has cancelled its task. aiohttp does so too, if the client leaves."""
    cause: CancelCause | None = None
    refusal: ProxyError | None = None
    forgotten = False
    """Its session was deleted, so its turn must not be stored."""
    _announced = False

    def __init__(self, services: Services, http: web.Request, endpoint: Endpoint) -> None:
        config = services.config
        self.services, self.http, self.endpoint = services, http, endpoint
        self.arrived = time.perf_counter()
        now = services.clock()
        self.turn = Turn(new_request_id(now), endpoint.path, now, usd=0.0)
        """The record that is stored and published at the end."""
        self.notes = Notes()
        kept = config.history.tool_calls if config.history else "none"
        transcript = Transcript(keep_text=config.sessions.keep_partial, keep_arguments=kept)
        self.writer = Writer(
            http, endpoint.api, transcript, services.memory, config.timeouts.response
        )
        self.writer.headers["x-backstay-request-id"] = self.turn.id
        self.outlet: Outlet = self.writer
        self.body_memory = MemoryReservation(services.memory)
        self.cleanups: list[Callable[[], None]] = []
        """Called when the phases have ended, however they did, the last first."""
        self.task = asyncio.current_task(http.task.get_loop())
        """Its handler's, until the phases have ended."""

    def set_session(self, session: Session) -> None:
        self.session = session
        self.turn.session = name = session.id
        self.writer.headers["x-backstay-session"] = name if name.isprintable() else quote(name)

    def cancel(self, cause: CancelCause) -> None:
        """The first cause stands."""
        if self._interrupt():
            self.cause = self.cause or cause
            self.writer.close()

    def refuse(self, error: ProxyError) -> None:
        """Ends it with this error, from outside its task."""
        if self._interrupt():
            self.refusal = error

    def _interrupt(self) -> bool:
        if not (self.task and self.task.cancel()):
            return False
        self.cancels += 1
        return True

    def announce(self) -> None:
        """Emits `request.started` once: as soon as the request is routed, or else as it ends."""
        if not self._announced:
            self._announced, turn = True, self.turn
            started = RequestStarted(turn.id, turn.session, turn.client, turn.route, turn.model)
            self.services.bus.emit(started)


def cancel_error(cause: CancelCause | None, api: str) -> ProxyError:
    match cause:
        case CancelCause.STOP:
            return final_error(api, "session_stopped", "An operator has stopped this session.")
        case CancelCause.CANCEL:
            return final_error(api, "session_cancelled", "An operator has cancelled this request.")
    return ProxyError(503, "shutting_down", "backstay is shutting down.", retryable=True)
