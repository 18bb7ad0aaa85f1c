"""Running a model request's phases, and ending it exactly once."""

import asyncio
import time
from functools import partial
from typing import TYPE_CHECKING

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from proxy.config.secrets import secrets_of
from proxy.core.failure import ProxyError, overloaded
from proxy.core.request import Endpoint
from proxy.core.secrets import mask_label, mask_tags, secrets_in
from proxy.core.turn import CancelCause, Notes, Outcome
from proxy.formats import requests
from proxy.relay.cohorts import keep_step
from proxy.relay.context import RequestContext, Services, cancel_error
from proxy.relay.offload import offload
from proxy.relay.writer import ClientGoneError
from proxy.server.paths import ModelPath
from proxy.server.phases import Phase, Phases
from proxy.telemetry.events import RequestFinished

if TYPE_CHECKING:
    from proxy.telemetry.traces.recorder import Recorder

log = structlog.get_logger()


class Lifecycle:
    def __init__(self, services: Services, phases: Phases, recorder: "Recorder | None") -> None:
        self._services, self._phases, self._recorder = services, phases, recorder
        self._active_requests, self._capacity = phases.active_requests, phases.capacity
        self._secrets = [*secrets_of(services.config)]

    def handler(self, path: ModelPath) -> Handler:
        serve, recorder = partial(self._serve, path.endpoint, self._phases.of(path)), self._recorder
        if recorder is None:
            return serve

        async def traced(http: web.Request) -> web.StreamResponse:
            with recorder.recording(http.headers, self._services.config):
                return await serve(http)

        return traced

    async def _serve(
        self, endpoint: Endpoint, phases: list[Phase], http: web.Request
    ) -> web.StreamResponse:
        context = RequestContext(self._services, http, endpoint)
        self._active_requests.add(context)
        task, error = context.task, None
        assert task
        try:
            response = await _run(phases, context)
        except ProxyError as refusal:
            # Its traceback leads back here, a cycle that would keep the body until a collection.
            error = refusal.with_traceback(None)
        except MemoryError:
            error = overloaded("backstay is out of memory.")
        except ClientGoneError:
            context.cause = context.cause or CancelCause.CLIENT
            raise asyncio.CancelledError from None  # To aiohttp, this means the client has left.
        except asyncio.CancelledError:
            if task.cancelling() > context.cancels:
                context.cause = context.cause or CancelCause.CLIENT
                raise
            error = context.refusal or cancel_error(context.cause, endpoint.api)
        except Exception:
            log.exception("request.crashed", id=context.turn.id)
            context.turn.outcome = Outcome.FAILED
            error = ProxyError(500, "internal_error", "backstay failed; see its log.", True)
        finally:
            self._finish(context, error)
        if context.cancels:
            await _take_back(task, context.cancels)
        elif waiting := keep_step(context):
            await waiting
        if error:
            response = await context.writer.fail(error)
        if not (self._active_requests.ready or response.prepared):
            response.force_close()  # So that the client's next request finds another replica.
        return response

    def _finish(self, context: RequestContext, error: ProxyError | None) -> None:
        """Runs exactly once, and has no `await`, so a second cancel cannot cut it short."""
        turn, writer, store = context.turn, context.writer, self._services.store
        context.task = None
        writer.close()
        self._capacity.leave(context)
        self._active_requests.remove(context)
        if context.claim:
            store.ledger.release(context.claim)

        turn.outcome = _outcome(context)
        if turn.outcome is Outcome.CANCELLED:
            turn.cancelled_by = context.cause
        if turn.outcome in (Outcome.CANCELLED, Outcome.INTERRUPTED):
            turn.partial_text = writer.transcript.partial_text(self._secrets_of(context))
        if turn.tags:
            turn.tags = mask_tags(turn.tags, self._secrets_of(context))
        if caller_id := context.http.headers.get("x-request-id"):
            context.notes.caller_id = mask_label(caller_id, self._secrets_of(context))
        if error and turn.outcome is not Outcome.OK:
            turn.error = error.code
        turn.tool_calls = writer.transcript.tool_calls()
        turn.status = writer.status or (error.status if error else None)
        turn.duration = round(time.perf_counter() - context.arrived, 4)

        if turn.session is not None and not context.forgotten:
            cut = context.cause is not None or turn.outcome is Outcome.INTERRUPTED
            store.end_turn(turn.session, turn, history=context.body, cut=cut)
        context.announce()
        self._services.bus.emit(RequestFinished(turn, _notes(context)))

    def _secrets_of(self, context: RequestContext) -> list[str]:
        return [*self._secrets, *secrets_in(context.http.headers, context.http.query)]


async def _run(phases: list[Phase], context: RequestContext) -> web.StreamResponse:
    try:
        for phase in phases:
            if (waiting := phase(context)) is not None:
                await waiting
    except (ValueError, RecursionError):
        if context.body and not context.endpoint.extra:  # Perhaps its history nests too deeply.
            await offload(len(context.body), requests.check_depth, context.body)
        raise
    finally:
        while context.cleanups:
            context.cleanups.pop()()
    if context.cancels:  # With no wait left at which to strike.
        raise asyncio.CancelledError
    return context.writer.response


async def _take_back(task: asyncio.Task[object], cancels: int) -> None:
    """A task that stays cancelled gets no last word, and loses its client's connection."""
    for _ in range(cancels):
        task.uncancel()
    try:
        await asyncio.sleep(0)  # One that the request set off itself strikes only here.
    except asyncio.CancelledError:
        if task.cancelling():
            raise


def _notes(context: RequestContext) -> Notes:
    notes, http = context.notes, context.http
    notes.parent = context.parent
    if context.turn.tool_calls:
        context.writer.transcript.note_calls(notes)
        notes.secrets = secrets_in(http.headers, http.query) if notes.arguments else ()
    return notes


def _outcome(context: RequestContext) -> Outcome:
    if context.writer.delivered:
        return Outcome.OK
    if context.cause:
        return Outcome.CANCELLED
    turn = context.turn
    return turn.outcome or (Outcome.INTERRUPTED if turn.target else Outcome.REJECTED)
