"""What a responses answer holds beyond its neutral events."""

from collections.abc import Iterator

from proxy.core.stream import Finish, PartDelta, PartEnd, PartKind, PartStart, StreamEvent
from proxy.formats.base import Json, count, members, objects, string
from proxy.formats.conversion.answer import Ending, Heard, Refused, State, Stop, stop_for
from proxy.formats.conversion.losses import CITATIONS, Losses
from proxy.formats.finishes import is_filtered

_WORDS = ("output_text", "text", "refusal")


class ResponsesListener:
    def __init__(self, ending: Ending, losses: Losses) -> None:
        self._ending = ending
        self._losses = losses
        self._hosted: set[int] = set()
        """The items that are neither words nor the client's calls."""
        self._ids: dict[str, int] = {}
        """Each item's index, which its place in the final output need not be."""
        self._refusing: set[int] = set()
        """The items whose refusal has been heard."""
        self._worded: set[int] = set()
        """The items whose text has been heard."""

    def is_plain(self, payload: Json) -> bool:
        return payload.get("type") == "response.output_text.delta"

    def hear(self, payload: Json, events: list[StreamEvent]) -> list[Heard]:
        name = string(payload.get("type"))
        if name.startswith(("response.audio.", "response.output_audio")):
            self._losses.add("audio")
        if name == "response.reasoning_summary_part.added" and payload.get("summary_index"):
            return [PartDelta(count(payload.get("output_index")), PartKind.REASONING, "\n\n")]
        response = members(payload.get("response")) or payload
        output = objects(response.get("output"))
        items = {self._ids.get(string(it.get("id")), at): it for at, it in enumerate(output)}
        heard: list[Heard] = []
        for event in events:
            if isinstance(event, PartDelta) and name == "response.refusal.delta":
                self._refusing.add(event.index)
                heard.append(Refused(event.text))
                continue
            if isinstance(event, PartDelta) and event.text:
                self._worded.add(event.index)
            elif isinstance(event, PartStart):
                if item_id := string(members(payload.get("item")).get("id")):
                    self._ids[item_id] = event.index
                if event.kind is PartKind.OTHER:
                    self._hosted.add(event.index)
            elif isinstance(event, PartEnd):
                item = members(payload.get("item")) or items.get(event.index, {})
                heard += self._rest(event.index, item)
            elif isinstance(event, Finish):
                self._finish(response, event, name)
            heard.append(event)
        return heard

    def _rest(self, index: int, item: Json) -> Iterator[Heard]:
        """What a finished item holds outside the text of its content."""
        if index in self._hosted:
            self._losses.add(string(item.get("type")))
        elif item.get("type") == "reasoning":
            yield from self._reasoning(index, item)
        else:
            for part in objects(item.get("content")):
                if (kind := string(part.get("type"))) and kind not in _WORDS:
                    self._losses.add(kind)
                if part.get("annotations"):
                    self._losses.add(CITATIONS)
                if kind == "refusal" and index not in self._refusing:
                    yield Refused(string(part.get("refusal")))

    def _reasoning(self, index: int, item: Json) -> Iterator[Heard]:
        if index not in self._worded:
            summary = (string(part.get("text")) for part in objects(item.get("summary")))
            yield PartDelta(index, PartKind.REASONING, "\n\n".join(summary))
        # An id with no encrypted content refers to storage, and nothing was stored.
        wanted = ("id", "encrypted_content") if item.get("encrypted_content") else ()
        native = {key: item[key] for key in (*wanted, "content") if item.get(key)}
        yield State(index, {**native, "summary": item.get("summary") or []} if native else {})

    def _finish(self, response: Json, finish: Finish, event: str) -> None:
        details = members(members(response.get("usage")).get("output_tokens_details"))
        self._ending.reasoning_tokens = count(details.get("reasoning_tokens"))
        if finish.reason == "incomplete" or event == "response.incomplete":
            self._ending.stop = Stop.FILTER if is_filtered(finish) else Stop.LIMIT
        elif finish.reason and event != "response.completed":
            self._ending.stop = stop_for(finish)
