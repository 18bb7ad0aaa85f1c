"""A response whose calls were denied: asking again, and adding the next response to it."""

from proxy.core.request import Request
from proxy.core.stream import End, Frame
from proxy.formats.base import Json, count, objects
from proxy.formats.calls import Denials
from proxy.formats.follow_up import Split, by_events
from proxy.formats.responses.calls import response_in
from proxy.formats.responses.items import finished_item, items_in, with_items
from proxy.formats.responses.results import stand_ins
from proxy.formats.responses.state import conversation_id, is_stored, without_unsealed


class ResponsesDraft:
    def __init__(self) -> None:
        self._finished: list[Json] = []
        self._output: list[Json] = []
        """As the last event has it, which some providers leave empty."""

    def add(self, payload: Json) -> None:
        if item := finished_item(payload):
            self._finished.append(item)
        elif response := response_in(payload):
            self._output = objects(response.get("output"))

    def follow_up(self, request: Request, denials: Denials) -> Request:
        results = [item for call, text in denials.items() for item in stand_ins(call, text)]
        results.sort(key=lambda item: "role" in item)
        if conversation_id(request):  # The provider has added the rest to it.
            return with_items(request, results)
        said = self._output or self._finished
        said = said if is_stored(request) else without_unsealed(said)
        return with_items(request, [*(items_in(request) or ()), *said, *results])


class ResponsesJoiner:
    """Its frames have no bytes, so the encoder numbers them and gives them the announced id."""

    def __init__(self) -> None:
        self._sent: dict[int, Json] = {}
        """The items that the client has, by their index."""
        self._earlier: list[Json] = []
        self._finished: list[Json] = []

    def split(self, frame: Frame) -> Split:
        return by_events(frame)

    def watch(self, payload: Json) -> None:
        if item := finished_item(payload):
            self._sent[count(payload.get("output_index", len(self._sent)))] = item

    def resume(self) -> None:
        self._earlier, self._finished = [self._sent[at] for at in sorted(self._sent)], []

    def joined(self, frame: Frame) -> list[Frame]:
        if not (payload := frame.payload):
            return [frame]
        if response := response_in(payload):
            if End() not in frame.events:
                return []
            output = [*self._earlier, *(objects(response.get("output")) or self._finished)]
            payload = {**payload, "response": {**response, "output": output}}
        elif "output_index" in payload:
            payload = payload | {
                "output_index": count(payload["output_index"]) + len(self._earlier)
            }
        if item := finished_item(payload):
            self._finished.append(item)
        return [Frame(b"", frame.events, payload)]

    def whole(self, earlier: Json, later: Json) -> Json:
        return {**later, "output": objects(earlier.get("output")) + objects(later.get("output"))}
