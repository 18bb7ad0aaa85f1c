"""What is done about a request whose history ends in a loop."""

from dataclasses import dataclass

from proxy.config.globs import compile_globs
from proxy.config.tuning import LoopRule
from proxy.core.bounded import Bounded
from proxy.core.failure import ProxyError
from proxy.core.text import label
from proxy.core.turn import CancelCause
from proxy.formats import final_error
from proxy.relay.context import RequestContext
from proxy.relay.offload import HUGE, offload
from proxy.server.trails import Trails
from proxy.sessions.loops import loop_in
from proxy.store import StoreError
from proxy.telemetry.events import SessionLooping

BY_LOOP = "loop"
_REMEMBERED = 10_000
_MOST_NAMED = 8
_LONG = 64 * 1024


def loop_error(api: str) -> ProxyError:
    message = "backstay has stopped this session, since it kept repeating the same tool calls."
    return final_error(api, "session_stopped", message)


@dataclass(slots=True)
class _Told:
    calls: frozenset[int]
    requests_left: int
    """Until the same loop is news again."""


class LoopGuard:
    def __init__(self) -> None:
        self._told = Bounded[str, _Told](_REMEMBERED)
        self._recent = Bounded[str, list[int]](_REMEMBERED)
        self._trails = Trails()

    async def check(self, rule: LoopRule, context: RequestContext) -> None:
        if (session := context.turn.session) is None:
            return
        ignored = compile_globs(rule.ignore).fullmatch
        steps = await self._trails.follow(context, rule.repeats)
        # As a rule only the last few items are read, which costs less than waiting for a turn.
        size = len(context.body) if len(context.body) >= HUGE else 0
        is_long = len(context.body) > _LONG
        recent = self._recent.get(session, []) if is_long else []
        loop = await offload(size, loop_in, steps, rule.repeats, ignored, recent)
        if recent and is_long:
            self._recent[session] = recent
        action = "stop" if context.unattended and rule.action == "warn" else rule.action
        # A loop that goes on is told once, but a session that is resumed into one stops again.
        if (told := self._told.get(session)) and (loop is None or action == "stop"):
            told.requests_left -= 1
        if loop is None:
            return
        if action == "ask":
            context.loop = loop
        if told and told.calls == loop.calls and told.requests_left > 0:
            return
        self._told[session] = _Told(loop.calls, rule.repeats * loop.length)
        tools = [label(it) for it in loop.tools[:_MOST_NAMED]]
        client = context.turn.client
        context.services.bus.emit(SessionLooping(session, client, tools, rule.repeats, action))
        if action == "stop":
            await self._stop(session, context)

    async def _stop(self, session: str, context: RequestContext) -> None:
        # The stop cancels this request too, which then ends with its `refusal`.
        context.refusal, context.cause = loop_error(context.endpoint.api), CancelCause.STOP
        stopped = context.run if context.unattended and context.run else session
        try:
            await context.services.store.stop(stopped, BY_LOOP)
        except StoreError:
            self._told.pop(session, None)  # So that each further request is refused as well.
        raise loop_error(context.endpoint.api)
