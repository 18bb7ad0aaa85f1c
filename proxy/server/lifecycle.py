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
from proxy.relay.context import Exchange
from proxy.relay.memory import MemoryReservation
from proxy.relay.writer import ClientGoneError, Writer
from proxy.server.active import ActiveRequest
from proxy.server.paths import MODEL_PATHS
from proxy.server.phases import Admission, error_for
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
        self._active_requests, self._store, self._bus = (
            admission.active_requests,
            admission.store,
            admission.bus,
        )
        self._clock = clock
        self._room = admission.room

    def around(self, handler: Handler) -> Handler:
        async def lifecycle(http: web.Request) -> web.StreamResponse:
            response = await self._serve(http, MODEL_PATHS[http.path], handler)
            if not (self._active_requests.ready or response.prepared):
                response.force_close()  # So that the client's next request finds another replica.
            return response

        return lifecycle

    async def _serve(
        self, http: web.Request, endpoint: Endpoint, handler: Handler
    ) -> web.StreamResponse:
        active = self._begin(http, endpoint)
        active.task = asyncio.create_task(self._work(http, endpoint, active, handler))
        error: ProxyError | None = None
        try:
            return await active.task
        except ProxyError as refusal:
            # Its traceback leads back here, a cycle that would keep the body until a collection.
            error = refusal.with_traceback(None)
        except MemoryError:
            error = overloaded("backstay is out of memory.")
        except ClientGoneError:
            active.cause = active.cause or CancelCause.CLIENT
            raise asyncio.CancelledError from None  # To aiohttp, this means the client has left.
        except asyncio.CancelledError:
            if is_being_cancelled():
                active.cause = active.cause or CancelCause.CLIENT
                raise
            error = active.refusal or error_for(active.cause, endpoint.api)
        except Exception:
            log.exception("request.crashed", id=active.turn.id)
            active.turn.outcome = Outcome.FAILED
            error = ProxyError(500, "internal_error", "backstay failed; see its log.", True)
        finally:
            self._finish(http, active, error)
        return await active.writer.fail(error)

    def _begin(self, http: web.Request, endpoint: Endpoint) -> ActiveRequest:
        turn = Turn(os.urandom(12).hex(), endpoint.path, self._clock())
        transcript, budget = Transcript(keep_text=self._keep_partial), self._room.budget
        writer = Writer(http, endpoint.api, transcript, budget, self._stall_limit)
        writer.headers["x-backstay-request-id"] = turn.id
        active = ActiveRequest(turn, writer, MemoryReservation(budget), time.perf_counter())
        self._active_requests.add(active)
        return active

    async def _work(
        self, http: web.Request, endpoint: Endpoint, active: ActiveRequest, handler: Handler
    ) -> web.StreamResponse:
        http[EXCHANGE] = await self._admission.admit(http, endpoint, active)
        try:
            return await handler(http)
        finally:
            # An idle connection keeps its last request, which must not keep the body.
            del http[EXCHANGE]

    def _finish(self, http: web.Request, active: ActiveRequest, error: ProxyError | None) -> None:
        """Runs exactly once, and has no `await`, so a second cancel cannot cut it short."""
        turn, transcript = active.turn, active.writer.transcript
        active.writer.seal()
        self._room.leave(active)
        self._active_requests.remove(active)
        if active.claim:
            self._store.ledger.release(active.claim)

        turn.outcome = _outcome(active)
        if turn.outcome is Outcome.CANCELLED:
            turn.cancelled_by = active.cause
        if turn.outcome in (Outcome.CANCELLED, Outcome.INTERRUPTED):
            turn.partial_text = transcript.partial_text([*self._secrets, *secrets_in(http.headers)])
        if error and turn.outcome is not Outcome.OK:
            turn.error = error.code
        turn.tool_calls = transcript.tool_calls()
        turn.status = active.writer.status or (error.status if error else None)
        turn.duration = round(time.perf_counter() - active.arrived, 4)

        if turn.session is not None and not active.forgotten:
            cut = active.cause is not None or turn.outcome is Outcome.INTERRUPTED
            self._store.end_turn(turn.session, turn, history=active.body, cut=cut)
        active.announce(self._bus)
        self._bus.emit(RequestFinished(turn))


def _outcome(active: ActiveRequest) -> Outcome:
    if active.writer.delivered:
        return Outcome.OK
    if active.cause:
        return Outcome.CANCELLED
    return active.turn.outcome or (Outcome.INTERRUPTED if active.turn.target else Outcome.REJECTED)
