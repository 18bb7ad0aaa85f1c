"""The last steps of the histories that providers keep, which no one request shows."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from proxy.core.bounded import Bounded
from proxy.core.steps import Step
from proxy.core.stream import End, Frame, StreamEvent
from proxy.formats import FORMATS, json
from proxy.formats.base import Json, string
from proxy.relay.context import RequestContext
from proxy.relay.offload import offload
from proxy.relay.outlet import Outlet, Rest
from proxy.sessions.loops import LONGEST_CYCLE, digested, steps_from_end

_REMEMBERED = 1000
_STEPS_IN_A_TURN = 8


class Trails:
    def __init__(self) -> None:
        self._trails = Bounded[tuple[str | None, str], list[Step]](_REMEMBERED)
        """By client, and the id of a response or a conversation. The newest step is first."""

    async def follow(self, context: RequestContext, repeats: int) -> Iterable[Step]:
        """The request's steps and those before it, the newest first. Its answer will join them."""
        request, client = context.request, context.turn.client
        wire, steps = FORMATS[request.endpoint.api], steps_from_end(request)
        if not (stored := wire.stored_responses):
            return steps
        conversation = stored.conversation(request)
        earlier = conversation or string(json.field(request.fields, stored.previous))
        most, trail = repeats * LONGEST_CYCLE * _STEPS_IN_A_TURN, list[Step]()
        if earlier:
            trail = await offload(len(request.body), _digests, islice(steps, most))
            trail += self._trails.get((client, earlier), ())

        def remember(payload: Json) -> None:
            response = stored.response_in(payload)
            said = [it for item in stored.output_of(response) or () for it in wire.steps_in(item)]
            self._trails.pop((client, earlier), None)
            name = conversation or string(response.get("id"))
            self._trails[client, name] = (_digests(reversed(said)) + trail)[:most]

        if earlier or ("tools" in request.fields and stored.is_stored(request)):
            context.outlet = _Watcher(context.outlet, remember)
        return trail if earlier else steps


class _Watcher:
    """Shows a finished answer to `see`, before the client can go on from it."""

    def __init__(self, outlet: Outlet, see: Callable[[Json], None]) -> None:
        self._next, self._see = outlet, see

    def withholds(self, frames: Sequence[Frame]) -> bool:
        return self._next.withholds(frames)

    def offer(self, frames: Sequence[Frame]) -> Rest | None:
        for frame in frames:
            if frame.events and type(frame.events[-1]) is End:
                self._see(frame.payload)
        return self._next.offer(frames)

    async def answer(self, status: int, body: bytes, events: Sequence[StreamEvent]) -> None:
        self._see(await offload(len(body), json.loads, body))
        await self._next.answer(status, body, events)


def _digests(steps: Iterable[Step]) -> list[Step]:
    return [*map(digested, steps)]
