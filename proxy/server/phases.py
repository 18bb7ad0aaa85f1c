"""What happens to a model request, in order. Any phase ends it by raising ProxyError."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial

from proxy.approvals.gate import open_gate, wait_for_gate
from proxy.approvals.reviewer import CallReviewer
from proxy.clients import meter
from proxy.clients.access import Access
from proxy.clients.reservations import Reservations
from proxy.config import Config, Route
from proxy.core.failure import ProxyError, bad_request
from proxy.core.hooks import HookRequest
from proxy.core.session import Admission
from proxy.core.text import shorten
from proxy.core.turn import CancelCause
from proxy.formats import FORMATS, final_error, json, requests
from proxy.hooks.registry import Hooks
from proxy.relay.cohorts import Cohorts, keep_step
from proxy.relay.context import RequestContext, cancel_error
from proxy.relay.counting import count_or_estimate
from proxy.relay.failover import fail_over
from proxy.relay.kept import recall_kept
from proxy.relay.offload import offload
from proxy.relay.planning import plan_targets, read_pin
from proxy.server import body, extras
from proxy.server.active import ActiveRequests, Capacity
from proxy.server.loop_guard import BY_LOOP, LoopGuard, loop_error
from proxy.server.paths import ModelPath
from proxy.server.runs import Runs
from proxy.sessions import identity, repair, tags

_MOST_MODELS = 1024

Phase = Callable[[RequestContext], Awaitable[None] | None]


@dataclass(frozen=True)
class Phases:
    config: Config
    access: Access
    active_requests: ActiveRequests
    capacity: Capacity
    reservations: Reservations
    hooks: Hooks
    reviewer: CallReviewer | None
    runs: Runs
    loop_guard: LoopGuard
    cohorts: Cohorts = field(default_factory=Cohorts)

    @cached_property
    def _route_for(self) -> Callable[[str], Route | None]:
        return lru_cache(_MOST_MODELS)(self.config.resolve)

    def of(self, path: ModelPath) -> list[Phase]:
        """Made once for each config. A phase that is off is not in the list."""
        config, endpoint = self.config, path.endpoint
        counts, extra = endpoint.counts_tokens, endpoint.extra
        if extra and not any(extra.group in route.endpoints for route in config.routes):
            return [self.identify_client, extras.refuse_everywhere]
        stores = FORMATS[endpoint.api].stored_responses
        keeps = stores and any(it.keep_responses for it in config.routes)
        phases: list[tuple[Phase, object]] = [
            (self.cohorts.join, True),
            # By the headers alone.
            (self.identify_client, True),
            (self.refuse_if_draining, True),
            (partial(require_query, path), path.query),
            (self.name_session, True),
            (read_tags, True),
            (self.take_place, True),
            # With the body.
            (partial(self.read_request, path), True),
            (partial(recall_kept, self._route_for), keeps),
            (extras.name_model, extra and extra.default_model),
            (infer_session, config.sessions.infer),
            (keep_step, True),
            (check_stops_and_limits, True),
            (partial(choose_route, self._route_for), True),
            (extras.require_open, extra),
            (meter.require_prices, True),
            (RequestContext.announce, True),
            (self.watch_for_loop, config.sessions.loop and endpoint.generates),
            (self.ask_hooks, self.hooks.reviews_requests),
            (self.gate_calls, self.reviewer),
            (keep_step, True),
            # To the providers.
            (read_pin, True),
            (count_or_estimate, counts),
            (plan_targets, not counts),
            (self.reservations.wait_for_budget, not counts),
            (keep_step, True),
            (fail_over, not counts),
            (wait_for_gate, self.reviewer and endpoint.generates),
        ]
        return [phase for phase, is_on in phases if is_on]

    def identify_client(self, context: RequestContext) -> None:
        context.caller = caller = self.access.identify(context.http)
        context.turn.client = caller.client
        if caller.client:
            meter.claim_limits(context)

    def refuse_if_draining(self, context: RequestContext) -> None:
        if not self.active_requests.accepting:
            raise cancel_error(CancelCause.SHUTDOWN, context.endpoint.api)

    def name_session(self, context: RequestContext) -> Awaitable[None] | None:
        """Before the store is asked, so that a stop finds the request or refuses it."""
        headers, match, client = context.http.headers, context.http.match_info, context.turn.client
        if session := identity.named_session(headers, client):
            context.set_session(session)
        context.parent = identity.named_parent(headers, client)
        return self.runs.join(context, match["run"]) if "run" in match else None

    async def take_place(self, context: RequestContext) -> None:
        """Under `limits.concurrent`. No upload is waited for if its headers already bar it."""
        uploading = not await body.is_at_hand(context.http)
        if uploading:
            await _check_before_upload(context)
        self.capacity.enter(context, self.config.limits.concurrent, uploading=uploading)

    async def read_request(self, path: ModelPath, context: RequestContext) -> None:
        http, turn, endpoint = context.http, context.turn, context.endpoint
        data = await body.read_body(http, self.config.limits.body, context.body_memory)
        context.body = data
        self.capacity.uploaded(context)
        named = http.match_info.get("model")
        if endpoint.extra:
            label = http.headers.get("content-type", "")
            request = await offload(len(data), requests.parse_extra, endpoint, data, label, named)
            context.body = request.body  # An upload is not held twice.
        else:
            request = await offload(
                len(data), requests.parse, endpoint, data, http.headers, named, path.streams
            )
        context.request = request
        turn.model, turn.stream = request.model, request.stream

    def watch_for_loop(self, context: RequestContext) -> Awaitable[None]:
        assert self.config.sessions.loop
        return self.loop_guard.check(self.config.sessions.loop, context)

    async def ask_hooks(self, context: RequestContext) -> None:
        if reason := await self.hooks.refusal(partial(_for_hooks, context), len(context.body)):
            raise final_error(context.endpoint.api, "request_refused", reason)

    def gate_calls(self, context: RequestContext) -> Awaitable[None] | None:
        assert self.reviewer
        if context.loop:
            return open_gate(context, self.reviewer.against(context.loop))
        return open_gate(context, self.reviewer) if self.config.approvals else None


def require_query(path: ModelPath, context: RequestContext) -> None:
    for name, value in path.query:
        if context.http.query.get(name) != value:
            raise bad_request(f"backstay streams this only with `?{name}={value}`.")


def read_tags(context: RequestContext) -> None:
    if given := context.http.headers.getall(tags.HEADER, None):
        context.turn.tags = tags.tags_in(",".join(given))


async def infer_session(context: RequestContext) -> None:
    if context.session is None:
        caller, size = context.caller, len(context.body)
        who = caller.client or " ".join([context.http.remote or "", *caller.credentials.values()])
        infer = identity.inferred_session
        context.set_session(await offload(size, infer, context.request, caller.client, who))


async def check_stops_and_limits(context: RequestContext) -> None:
    """One step of the store, which also gives the calls whose results the history may lack."""
    store, turn, session = context.services.store, context.turn, context.session
    claim = context.claim
    admission = await store.admit(
        turn.session,
        context.parent,
        turn.client,
        None if context.claimed else claim,
        marks=session.marks if session else (),
    )
    meter.claim_caps(context, admission)  # Before any wait, in which a cap could be set.
    # Even a refused request tells which calls have been answered.
    if session and admission.open_calls:
        history = await offload(
            len(context.body), repair.reconcile, context.request, admission.open_calls
        )
        store.note_history(session.id, history.answered, history.repaired)
        context.request, context.notes.answered = history.request, history.answered
    if admission.stopped:
        raise _stop_error(admission, context.endpoint.api)
    if claim and admission.refusal:
        raise meter.limit_error(admission.refusal, claim, context.endpoint.api)


def choose_route(route_for: Callable[[str], Route | None], context: RequestContext) -> None:
    model, caller = context.request.model, context.caller
    route = route_for(model)
    if route is None:
        raise no_route(model)
    context.route, context.turn.route = route, route.name
    if not caller.may_use(route.name):
        message = f"Client '{caller.client}' may not use the route '{route.name}'."
        raise ProxyError(403, "route_forbidden", message)


def no_route(model: str) -> ProxyError:
    message = f"No route matches the model '{shorten(model, 200)}'."
    return ProxyError(404, "model_not_found", message)


async def _check_before_upload(context: RequestContext) -> None:
    turn, claim, api = context.turn, context.claim, context.endpoint.api
    if not (turn.client or turn.session or context.parent):
        return
    admission = await context.services.store.admit(turn.session, context.parent, turn.client, claim)
    if claim and admission.refusal:
        raise meter.limit_error(admission.refusal, claim, api)
    # Whether a stopped session's last calls ran is told only by this body.
    if admission.stopped and not admission.open_calls:
        raise _stop_error(admission, api)
    context.claimed = not admission.stopped


def _stop_error(admission: Admission, api: str) -> ProxyError:
    by_loop = admission.stopped_by == BY_LOOP
    return loop_error(api) if by_loop else cancel_error(CancelCause.STOP, api)


def _for_hooks(context: RequestContext) -> HookRequest:
    turn, request, api = context.turn, context.request, context.endpoint.api
    fields = json.loads(json.join_object(request.fields) if request.form_type else request.body)
    return HookRequest(turn.session, turn.client, context.route.name, api, request.model, fields)
