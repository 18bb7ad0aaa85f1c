"""The middleware around every model request: it admits it, names its session, and ends it."""

import asyncio
import secrets
import time

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from proxy.config import Config, Route
from proxy.dialects import requests
from proxy.model.api import Endpoint
from proxy.model.clock import Clock
from proxy.model.failure import ProxyError, overloaded
from proxy.model.request import Caller
from proxy.model.text import shorten
from proxy.model.turn import CancelCause, Outcome, Turn
from proxy.policy import identity
from proxy.relay.budget import Budget, Lease
from proxy.relay.exchange import Exchange
from proxy.relay.writer import ClientGoneError, Writer
from proxy.server.access import Access
from proxy.server.body import read_body
from proxy.server.flights import Flight, Flights
from proxy.server.paths import MODEL_PATHS
from proxy.telemetry.events import Bus, RequestFinished, RequestStarted
from proxy.upstream.pool import is_being_cancelled

EXCHANGE = web.RequestKey("exchange", Exchange)

log = structlog.get_logger()


class Lifecycle:
    def __init__(
        self, config: Config, access: Access, flights: Flights, bus: Bus, clock: Clock
    ) -> None:
        self._config = config
        self._access = access
        self._flights = flights
        self._bus = bus
        self._clock = clock
        self._budget = Budget(config.limits.buffered)

    def middleware(self) -> Middleware:
        @web.middleware
        async def lifecycle(request: web.Request, handler: Handler) -> web.StreamResponse:
            if request.method == "POST" and (endpoint := MODEL_PATHS.get(request.path)):
                return await self._serve(request, endpoint, handler)
            return await handler(request)

        return lifecycle

    async def _serve(
        self, http: web.Request, endpoint: Endpoint, handler: Handler
    ) -> web.StreamResponse:
        flight = self._begin(http, endpoint)
        flight.task = asyncio.create_task(self._admit(http, endpoint, flight, handler))
        error: ProxyError | None = None
        try:
            return await flight.task
        except ProxyError as refusal:
            error = refusal
        except MemoryError:
            error = overloaded("backstay is out of memory.")
        except ClientGoneError:
            flight.cause = CancelCause.CLIENT
            raise asyncio.CancelledError from None  # To aiohttp, this means the client has left.
        except asyncio.CancelledError:
            if is_being_cancelled():
                flight.cause = flight.cause or CancelCause.CLIENT
                raise
            error = _shutting_down()
        except Exception:
            log.exception("request.crashed", id=flight.turn.id)
            flight.turn.outcome = flight.turn.outcome or Outcome.FAILED
            error = ProxyError(500, "internal_error", "backstay failed; see its log.", True)
        finally:
            self._finish(flight, error)
        return await flight.writer.fail(error)

    def _begin(self, http: web.Request, endpoint: Endpoint) -> Flight:
        turn = Turn(secrets.token_hex(12), endpoint.path, self._clock())
        flight = Flight(turn, Writer(http, endpoint.api), Lease(self._budget), time.perf_counter())
        flight.writer.note("request-id", turn.id)
        self._flights.add(flight)
        self._bus.emit(RequestStarted(turn))
        return flight

    async def _admit(
        self, http: web.Request, endpoint: Endpoint, flight: Flight, handler: Handler
    ) -> web.StreamResponse:
        config, turn = self._config, flight.turn
        caller = self._access.admit(http)
        turn.client = caller.client
        if not self._flights.accepting:
            raise _shutting_down()
        if len(self._flights) > config.limits.concurrent:
            raise overloaded(f"backstay is at limits.concurrent ({config.limits.concurrent}).")

        session = identity.named_session(http.headers, caller.client)
        turn.session = session.id if session else None
        request = requests.parse(endpoint, await read_body(http, config.limits.body, flight.lease))
        turn.model, turn.stream = request.model, request.stream
        if session is None and config.sessions.infer:
            who = caller.client or " ".join([http.remote or "", *caller.credentials.values()])
            session = identity.inferred_session(request, caller.client, who)
        if session:
            turn.session = session.id
            flight.writer.note("session", session.id)

        route = self._route(request.model, caller, turn)
        http[EXCHANGE] = Exchange(
            request, caller, route, session, turn, flight.writer, self._budget, flight.arrived
        )
        try:
            return await handler(http)
        finally:
            # An idle connection keeps its last request, which must not keep the body.
            del http[EXCHANGE]

    def _route(self, model: str, caller: Caller, turn: Turn) -> Route:
        route = self._config.route_for(model)
        if route is None:
            message = f"No route matches the model '{shorten(model, 200)}'."
            raise ProxyError(404, "model_not_found", message)
        turn.route = route.name
        if not caller.may_use(route.name):
            message = f"Client '{caller.client}' may not use the route '{route.name}'."
            raise ProxyError(403, "route_forbidden", message)
        return route

    def _finish(self, flight: Flight, error: ProxyError | None) -> None:
        """Runs exactly once, and has no `await`, so a second cancel cannot cut it short."""
        turn = flight.turn
        flight.writer.end_heartbeats()
        flight.lease.resize(0)
        self._flights.remove(flight)
        if turn.outcome is None and flight.cause:
            turn.outcome, turn.cancelled_by = Outcome.CANCELLED, flight.cause
        elif turn.outcome is None:
            turn.outcome = Outcome.INTERRUPTED if turn.target else Outcome.REJECTED
        turn.status = flight.writer.status or (error.status if error else None)
        turn.error = error.code if error else None
        turn.duration = round(time.perf_counter() - flight.arrived, 4)
        self._bus.emit(RequestFinished(turn))


def _shutting_down() -> ProxyError:
    return ProxyError(503, "shutting_down", "backstay is shutting down.", retryable=True)
