"""The middleware around every model request: it registers it, and ends it exactly once."""

import asyncio
import os
import time

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from proxy.config import Config
from proxy.config.secrets import secrets_of
from proxy.core.api import Endpoint
from proxy.core.clock import Clock
from proxy.core.failure import ProxyError, overloaded
from proxy.core.secrets import secrets_in
from proxy.core.turn import CancelCause, Outcome, Turn
from proxy.relay.exchange import Exchange
from proxy.relay.memory import Lease
from proxy.relay.writer import ClientGoneError, Writer
from proxy.server.active import Flight
from proxy.server.admission import Admission, error_for
from proxy.server.paths import MODEL_PATHS
from proxy.sessions.transcript import Transcript
from proxy.telemetry.events import RequestFinished
from proxy.transport.pool import is_being_cancelled

EXCHANGE = web.RequestKey("exchange", Exchange)

log = structlog.get_logger()


class Lifecycle:
    def __init__(self, config: Config, admission: Admission, clock: Clock) -> None:
        self._keep_partial = config.sessions.keep_partial
        self._secrets = [*secrets_of(config)]
        self._stall_limit = config.timeouts.response
        self._admission = admission
        self._flights, self._store, self._bus = admission.flights, admission.store, admission.bus
        self._clock = clock
        self._room = admission.room

    def around(self, handler: Handler) -> Handler:
        async def lifecycle(http: web.Request) -> web.StreamResponse:
            response = await self._serve(http, MODEL_PATHS[http.path], handler)
            if not (self._flights.ready or response.prepared):
                response.force_close()  # So that the client's next request finds another replica.
            return response

        return lifecycle

    async def _serve(
        self, http: web.Request, endpoint: Endpoint, handler: Handler
    ) -> web.StreamResponse:
        flight = self._begin(http, endpoint)
        flight.task = asyncio.create_task(self._work(http, endpoint, flight, handler))
        error: ProxyError | None = None
        try:
            return await flight.task
        except ProxyError as refusal:
            # Its traceback leads back here, a cycle that would keep the body until a collection.
            error = refusal.with_traceback(None)
        except MemoryError:
            error = overloaded("backstay is out of memory.")
        except ClientGoneError:
            flight.cause = flight.cause or CancelCause.CLIENT
            raise asyncio.CancelledError from None  # To aiohttp, this means the client has left.
        except asyncio.CancelledError:
            if is_being_cancelled():
                flight.cause = flight.cause or CancelCause.CLIENT
                raise
            error = flight.refusal or error_for(flight.cause, endpoint.api)
        except Exception:
            log.exception("request.crashed", id=flight.turn.id)
            flight.turn.outcome = Outcome.FAILED
            error = ProxyError(500, "internal_error", "backstay failed; see its log.", True)
        finally:
            self._finish(http, flight, error)
        return await flight.writer.fail(error)

    def _begin(self, http: web.Request, endpoint: Endpoint) -> Flight:
        turn = Turn(os.urandom(12).hex(), endpoint.path, self._clock())
        transcript, budget = Transcript(keep_text=self._keep_partial), self._room.budget
        writer = Writer(http, endpoint.api, transcript, budget, self._stall_limit)
        writer.headers["x-backstay-request-id"] = turn.id
        flight = Flight(turn, writer, Lease(budget), time.perf_counter())
        self._flights.add(flight)
        return flight

    async def _work(
        self, http: web.Request, endpoint: Endpoint, flight: Flight, handler: Handler
    ) -> web.StreamResponse:
        http[EXCHANGE] = await self._admission.admit(http, endpoint, flight)
        try:
            return await handler(http)
        finally:
            # An idle connection keeps its last request, which must not keep the body.
            del http[EXCHANGE]

    def _finish(self, http: web.Request, flight: Flight, error: ProxyError | None) -> None:
        """Runs exactly once, and has no `await`, so a second cancel cannot cut it short."""
        turn, transcript = flight.turn, flight.writer.transcript
        flight.writer.seal()
        self._room.leave(flight)
        self._flights.remove(flight)
        if flight.claim:
            self._store.ledger.release(flight.claim)

        turn.outcome = _outcome(flight)
        if turn.outcome is Outcome.CANCELLED:
            turn.cancelled_by = flight.cause
        if turn.outcome in (Outcome.CANCELLED, Outcome.INTERRUPTED):
            turn.partial_text = transcript.partial_text([*self._secrets, *secrets_in(http.headers)])
        if error and turn.outcome is not Outcome.OK:
            turn.error = error.code
        turn.tool_calls = transcript.tool_calls()
        turn.status = flight.writer.status or (error.status if error else None)
        turn.duration = round(time.perf_counter() - flight.arrived, 4)

        if turn.session is not None and not flight.forgotten:
            cut = flight.cause is not None or turn.outcome is Outcome.INTERRUPTED
            self._store.end_turn(turn.session, turn, history=flight.body, cut=cut)
        flight.announce(self._bus)
        self._bus.emit(RequestFinished(turn))


def _outcome(flight: Flight) -> Outcome:
    if flight.writer.delivered:
        return Outcome.OK
    if flight.cause:
        return Outcome.CANCELLED
    return flight.turn.outcome or (Outcome.INTERRUPTED if flight.turn.target else Outcome.REJECTED)
