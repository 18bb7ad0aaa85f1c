"""What a messages answer holds beyond its neutral events."""

from proxy.core.stream import Finish, PartDelta, PartEnd, PartKind, StreamEvent
from proxy.formats.base import Json, count, members, objects, string
from proxy.formats.conversion.answer import Ending, Heard, Refused, State, stop_for
from proxy.formats.conversion.draft import Draft
from proxy.formats.conversion.losses import CITATIONS, Losses
from proxy.formats.messages.state import THINKING


class MessagesListener:
    def __init__(self, ending: Ending, losses: Losses) -> None:
        self._ending = ending
        self._losses = losses
        self._texts: dict[int, int] = {}
        """For each text block, the one with which its run began. A citation cuts a sentence."""
        self._cited: set[int] = set()
        self._thinking: dict[int, Draft] = {}
        """Each block as it will be wanted back."""

    def is_plain(self, payload: Json) -> bool:
        return True

    def hear(self, payload: Json, events: list[StreamEvent]) -> list[Heard]:
        index, delta = count(payload.get("index")), members(payload.get("delta"))
        if block := members(payload.get("content_block")):
            self._begin(index, block)
        elif delta.get("citation"):
            self._losses.add(CITATIONS)
            self._cited.add(index)
            self._join(index)
        elif delta.get("type") and (draft := self._thinking.get(index)):
            for key in delta.keys() & {"thinking", "signature"}:
                draft.extend(key, delta[key])
        for at, block in enumerate(objects(payload.get("content"))):
            self._begin(at, block)

        heard: list[Heard] = []
        for event in events:
            if isinstance(event, PartEnd) and event.index in self._thinking:
                heard.append(State(event.index, self._thinking.pop(event.index).whole()))
            elif isinstance(event, Finish):
                details = members(members(payload.get("usage")).get("output_tokens_details"))
                self._ending.reasoning_tokens = count(details.get("thinking_tokens"))
                self._ending.stop = stop_for(event)
                self._ending.sequence = string((delta or payload).get("stop_sequence")) or None
                if why := members((delta or payload).get("stop_details")).get("explanation"):
                    heard.append(Refused(string(why)))
            if isinstance(event, PartDelta) and event.index in self._texts:
                heard.append(PartDelta(self._texts[event.index], PartKind.TEXT, event.text))
            elif not (isinstance(event, PartEnd) and event.index in self._texts):
                heard.append(event)  # Text stays open, since the next block may carry it on.
        return heard

    def _begin(self, index: int, block: Json) -> None:
        kind = string(block.get("type"))
        if kind in THINKING:
            self._thinking[index] = Draft(block)
        elif kind == "text":
            self._texts[index] = index
            if isinstance(citations := block.get("citations"), list):  # A stream's begin empty.
                self._cited.add(index)
            if citations:
                self._losses.add(CITATIONS)
            self._join(index)
        elif kind != "tool_use":
            self._losses.add(kind)

    def _join(self, index: int) -> None:
        if index - 1 in self._texts and self._cited & {index - 1, index}:
            self._texts[index] = self._texts[index - 1]
