"""`routes[].keep_responses`: putting kept items into a request, and keeping those of its answer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Raw

from proxy.config import Route
from proxy.core.failure import overloaded
from proxy.core.kept import LONGEST_HISTORY, MOST_ITEMS, Kept
from proxy.core.request import Request
from proxy.core.stream import End, Frame, StreamEvent
from proxy.formats import FORMATS, json
from proxy.formats.base import Json, string
from proxy.formats.conversion.opaque_state import is_made_up_id, is_marked
from proxy.formats.format import StoredResponses
from proxy.relay.context import RequestContext
from proxy.relay.offload import offload
from proxy.relay.outlet import Rest, send
from proxy.sessions.kept import Keys, history_at
from proxy.store import StoreError


async def recall_kept(route_for: Callable[[str], Route | None], context: RequestContext) -> None:
    """Comes before all that reads the history. What is not found is left for a provider to find."""
    request, keys = context.request, Keys(context.caller)
    stored, route = FORMATS[request.endpoint.api].stored_responses, route_for(request.model)
    if not (stored and route and route.keep_responses):
        return
    history = await offload(len(request.body), _History, stored, keys, request)
    if history.wanted:
        await _fill_in(context, history)
    if request.endpoint.generates and stored.is_stored(request):
        context.outlet = _Keeper(context, stored, keys, history, route.keep_responses)


async def _fill_in(context: RequestContext, history: "_History") -> None:
    request = context.request
    room = context.services.config.limits.body - len(request.body)
    try:
        found = await context.services.store.kept(history.wanted, room)
    except StoreError:
        if history.needs_store:
            raise overloaded("backstay cannot read the responses that it has kept.") from None
        return
    if added := history.fill_in(found, room):
        size = len(request.body) + added
        context.body_memory.resize(size)
        context.request = await offload(size, history.put_into, request)
        context.body = context.request.body


class _History:
    """A request's items, with as many of those that it refers to as have been found."""

    def __init__(self, stored: StoredResponses, keys: Keys, request: Request) -> None:
        self._stored = stored
        items = stored.items_in(request)
        previous = string(json.field(request.fields, stored.previous))
        self.items = items or []
        self._is_elsewhere = items is None or bool(stored.conversation(request))
        self._previous = keys.response(previous) if previous and not self._is_elsewhere else ""
        """Until it has been found."""
        names = {at: name for at, it in enumerate(self.items) if (name := stored.reference(it))}
        self._places = {at: keys.item(name) for at, name in [*names.items()][:MOST_ITEMS]}
        self.references = [*dict.fromkeys(self._places.values())]
        self.wanted = [self._previous, *self.references] if self._previous else self.references
        self.needs_store = is_made_up_id(previous) or any(map(is_marked, names.values()))
        """Whether it refers to something that no provider has."""
        self._spent_field = ""

    @property
    def is_whole(self) -> bool:
        return not (self._is_elsewhere or self._previous)

    def fill_in(self, found: Mapping[str, Kept], room: int) -> int:
        """Returns how many bytes that adds. It adds none if they would be more than `room`."""
        earlier = history_at(self._previous, found) if self._previous else None
        items = {at: Raw(found[key].item) for at, key in self._places.items() if key in found}
        added = sum(len(item) + 1 for item in (*(earlier or ()), *items.values()))
        if not 0 < added <= room:
            return 0
        for at, item in items.items():
            self.items[at] = item
        if earlier:
            self.items[:0] = earlier
            self._previous, self._spent_field = "", self._stored.previous
        return added

    def put_into(self, request: Request) -> Request:
        filled = self._stored.with_items(request, self.items, self._spent_field)
        self.items = self._stored.items_in(filled) or []  # These share the new body's memory.
        return filled


class _Keeper:
    """The last outlet before the writer. Nothing passes that a next request could not refer to."""

    def __init__(
        self,
        context: RequestContext,
        stored: StoredResponses,
        keys: Keys,
        history: _History,
        seconds: float,
    ) -> None:
        self._store, self._writer, self._turn = context.services.store, context.writer, context.turn
        self._stored, self._keys, self._history, self._seconds = stored, keys, history, seconds
        self._size = len(context.body)
        self._announced = ""
        """The id that the stream began with, which some providers do not end it with."""
        self._finished: list[Raw] = []
        self._finished_bytes = 0

    def withholds(self, frames: Sequence[Frame]) -> bool:
        return False

    def offer(self, frames: Sequence[Frame]) -> Rest | None:
        stored = self._stored
        for frame in frames:
            if stored.finished_item(frame.payload) or stored.response_in(frame.payload):
                return partial(self._keep_and_send, frames)
        return self._writer.offer(frames)

    async def answer(self, status: int, body: bytes, events: Sequence[StreamEvent]) -> None:
        answer = await offload(len(body), json.loads, body)
        await self._keep_response(self._stored.response_in(answer))
        await self._writer.answer(status, body, events)

    async def _keep_and_send(self, frames: Sequence[Frame]) -> None:
        for frame in frames:
            if item := self._stored.finished_item(frame.payload):
                await self._keep_item(item)
            elif response := self._stored.response_in(frame.payload):
                self._announced = self._announced or string(response.get("id"))
                if frame.events and type(frame.events[-1]) is End:
                    await self._keep_response(response)
        await send(self._writer.offer, frames)

    async def _keep_item(self, item: Json) -> None:
        """At once, since the client has it even if the stream then breaks."""
        data = json.raw(item)
        self._finished_bytes += len(data)
        if _fits(len(self._finished) + 1, self._finished_bytes):
            self._finished.append(data)
            with suppress(StoreError):
                await self._store.keep(self._turn.session, self._named([item]), self._seconds)

    async def _keep_response(self, response: Json) -> None:
        if (output := self._stored.output_of(response)) is None:
            return
        named, linked = await offload(self._size, self._entries, response, output)
        with suppress(StoreError):  # The store has logged it, and the answer must still go out.
            lacking = await self._store.renew([*self._history.references, *linked], self._seconds)
            new = {key: linked[key] for key in lacking if key in linked}
            await self._store.keep(self._turn.session, new | named, self._seconds)

    def _entries(
        self, response: Json, output: list[Json]
    ) -> tuple[dict[str, Kept], dict[str, Kept]]:
        """Those that an id leads to, and those of its history."""
        # Some providers leave out of the last event what the stream has said already.
        said = [*map(json.raw, output)] or self._finished
        size = max(sum(map(len, said)), self._finished_bytes)
        if not _fits(len(said), size):
            return {}, {}
        named, earlier = self._named(output), self._history.items
        is_small = _fits(len(earlier) + len(said), sum(map(len, earlier)) + size)
        if not (self._history.is_whole and is_small):
            return named, {}
        if linked := self._keys.linked(self._turn.session, [*earlier, *said]):
            for name in filter(None, (self._announced, string(response.get("id")))):
                named[self._keys.response(name)] = Kept(b"", next(reversed(linked)))
        return named, linked

    def _named(self, items: Iterable[Json]) -> dict[str, Kept]:
        return {
            self._keys.item(name): Kept(json.dumps(item))
            for item in items
            if (name := string(item.get("id")))
        }


def _fits(items: int, size: int) -> bool:
    return items <= MOST_ITEMS and size <= LONGEST_HISTORY
