"""Everything that decides whether a request goes to a provider at all."""

from dataclasses import dataclass
from urllib.parse import quote

from aiohttp import web

from proxy.clients import meter
from proxy.clients.access import Access
from proxy.config import Config, Route
from proxy.core.api import Api, Endpoint
from proxy.core.failure import ProxyError
from proxy.core.hooks import HookRequest
from proxy.core.request import Caller, Request
from proxy.core.session import Session
from proxy.core.text import shorten
from proxy.core.turn import CancelCause, Turn
from proxy.formats import final_error, json, requests
from proxy.hooks.registry import Hooks
from proxy.relay.context import Exchange
from proxy.relay.offload import aside_if_huge
from proxy.server.active import ActiveRequest, ActiveRequests
from proxy.server.body import is_at_hand, read_body
from proxy.server.room import Room
from proxy.sessions import identity, repair
from proxy.store import Store
from proxy.telemetry.events import Bus


def error_for(cause: CancelCause | None, api: Api) -> ProxyError:
    match cause:
        case CancelCause.STOP:
            return final_error(api, "session_stopped", "An operator has stopped this session.")
        case CancelCause.CANCEL:
            return final_error(api, "session_cancelled", "An operator has cancelled this request.")
    return ProxyError(503, "shutting_down", "backstay is shutting down.", retryable=True)


@dataclass(frozen=True, slots=True)
class Admission:
    config: Config
    access: Access
    active_requests: ActiveRequests
    room: Room
    store: Store
    hooks: Hooks
    bus: Bus

    async def admit(self, http: web.Request, endpoint: Endpoint, active: ActiveRequest) -> Exchange:
        """Raises ProxyError, or returns what the relay needs."""
        turn = active.turn
        caller = self.access.admit(http)
        turn.client = caller.client
        if not self.active_requests.accepting:
            raise error_for(CancelCause.SHUTDOWN, endpoint.api)

        # The session is named before each wait, so a stop that lands in one finds the request.
        session = _name(active, identity.named_session(http.headers, caller.client))
        active.parent = identity.named_parent(http.headers, caller.client)
        claim = active.claim = meter.claim_for(self.config, turn)
        at_hand = await is_at_hand(http)
        claimed = not at_hand and await self._admit_unread(active, endpoint.api)
        self.room.enter(active, self.config.limits.concurrent, uploading=not at_hand)
        body = active.body = await read_body(http, self.config.limits.body, active.lease)
        self.room.uploaded(active)
        request = await aside_if_huge(len(body), requests.parse, endpoint, body, http.headers)
        turn.model, turn.stream = request.model, request.stream
        if session is None and self.config.sessions.infer:
            who = caller.client or " ".join([http.remote or "", *caller.credentials.values()])
            infer = identity.inferred_session
            session = _name(
                active, await aside_if_huge(len(body), infer, request, caller.client, who)
            )

        untaken = None if claimed else claim
        marks = session.marks if session else ()
        pin_state = await self.store.admit(
            turn.session, active.parent, caller.client, untaken, marks=marks
        )
        # Even a refused request tells which calls have been answered.
        if session and pin_state.open_calls:
            history = await aside_if_huge(
                len(body), repair.reconcile, request, pin_state.open_calls
            )
            self.store.note_history(session.id, history.answered, history.repaired)
            request = history.request
        if pin_state.stopped:
            raise error_for(CancelCause.STOP, endpoint.api)
        if claim and pin_state.refusal:
            raise meter.error_for_refusal(pin_state.refusal, claim, endpoint.api)

        route = self._route(request.model, caller, turn)
        if claim and claim.per:
            meter.require_prices(self.config, route, request)
        active.admitted = self.config, route, request
        active.announce(self.bus)
        if reason := await self.hooks.refusal(lambda: _described(request, route, turn), len(body)):
            raise final_error(endpoint.api, "request_refused", reason)
        writer, budget = active.writer, active.lease.budget
        return Exchange(
            request, caller, route, session, turn, writer, writer, budget, active.arrived
        )

    async def _admit_unread(self, active: ActiveRequest, api: Api) -> bool:
        """Refuses a request by its head alone, or tells whether its claim has been taken."""
        turn, claim = active.turn, active.claim
        if not (turn.client or turn.session or active.parent):
            return False
        pin_state = await self.store.admit(turn.session, active.parent, turn.client, claim)
        if claim and pin_state.refusal:
            raise meter.error_for_refusal(pin_state.refusal, claim, api)
        # Whether a stopped session's last calls ran is told only by this body.
        if pin_state.stopped and not pin_state.open_calls:
            raise error_for(CancelCause.STOP, api)
        return not pin_state.stopped

    def _route(self, model: str, caller: Caller, turn: Turn) -> Route:
        route = self.config.route_for(model)
        if route is None:
            message = f"No route matches the model '{shorten(model, 200)}'."
            raise ProxyError(404, "model_not_found", message)
        turn.route = route.name
        if not caller.may_use(route.name):
            message = f"Client '{caller.client}' may not use the route '{route.name}'."
            raise ProxyError(403, "route_forbidden", message)
        return route


def _name(active: ActiveRequest, session: Session | None) -> Session | None:
    if session:
        active.turn.session = name = session.id
        active.writer.headers["x-backstay-session"] = name if name.isprintable() else quote(name)
    return session


def _described(request: Request, route: Route, turn: Turn) -> HookRequest:
    api, body = request.endpoint.api.value, json.loads(request.body)
    return HookRequest(turn.session, turn.client, route.name, api, request.model, body)
