"""What a chat answer holds beyond its neutral events."""

from collections.abc import Sequence

from proxy.core.stream import Finish, PartDelta, PartEnd, PartKind, PartStart, StreamEvent
from proxy.formats.base import Json, count, members, objects, string
from proxy.formats.chat.state import REASONING_FIELDS
from proxy.formats.conversion.answer import Ending, Heard, Refused, State, Stop, stop_for
from proxy.formats.conversion.draft import Draft
from proxy.formats.conversion.losses import CITATIONS, Losses
from proxy.formats.history import text_of

_REASONING = -1
"""The index for reasoning. The decoder's own events repeat it once for each field that holds it."""
_HOSTED_TOOLS = "executed_tools"  # Groq
_BESIDE_TEXT = ("refusal", "annotations", _HOSTED_TOOLS)
_SOURCES = ("citations", "search_results")  # Perplexity, beside the choices
_WORDS = ("text", "output_text", "thinking", "refusal")


class ChatListener:
    def __init__(self, ending: Ending, losses: Losses) -> None:
        self._ending = ending
        self._losses = losses
        self._text: int | None = None
        """The index of the text so far."""
        self._details: list[Draft] = []
        self._calls = 0

    def is_plain(self, payload: Json) -> bool:
        delta = payload["choices"][0].get("delta") or {}
        if type(delta.get("content")) is not str:
            return False
        return len(delta) == 1 or not any(map(delta.get, _BESIDE_TEXT))

    def hear(self, payload: Json, events: list[StreamEvent]) -> list[Heard]:
        if usage := members(payload.get("usage")):
            details = members(usage.get("completion_tokens_details"))
            self._ending.reasoning_tokens = count(details.get("reasoning_tokens"))
        choice = next(iter(objects(payload.get("choices"))), {})
        delta = members(choice.get("delta") or choice.get("message"))
        self._note_losses(payload, delta)
        heard = self._reasoning(delta)
        rest = [event for event in events if not _is_reasoning(event)]
        if rest and self._details:
            heard.append(State(None, {"details": [each.whole() for each in self._details]}))
            self._details = []
        if calls := objects(delta.get("tool_calls")):
            heard += self._signatures(calls, rest)
        if delta.get(_HOSTED_TOOLS) and self._text is not None:
            heard.append(PartEnd(self._text))
        for event in rest:
            if isinstance(event, Finish):
                self._finish(event, choice)
            elif isinstance(event, PartStart) and event.kind is PartKind.TEXT:
                self._text = event.index
        return [*heard, *_with_refusal(delta, rest)]

    def _note_losses(self, payload: Json, delta: Json) -> None:
        audio = members(delta.get("audio"))
        if audio.get("data") or audio.get("transcript"):
            self._losses.add("audio")
        if isinstance(images := delta.get("images"), list) and any(map(_holds_data, images)):
            self._losses.add("image")
        if delta.get("annotations") or any(map(payload.get, _SOURCES)):
            self._losses.add(CITATIONS)
        if delta.get(_HOSTED_TOOLS):
            self._losses.add(_HOSTED_TOOLS)
        for part in objects(delta.get("content")):
            if (kind := string(part.get("type"))) and kind not in _WORDS:
                self._losses.add(kind)

    def _reasoning(self, delta: Json) -> list[Heard]:
        for detail in objects(delta.get("reasoning_details")):
            self._add_detail(detail)
        for field in REASONING_FIELDS:
            if text := string(delta.get(field)):
                piece = PartDelta(_REASONING, PartKind.REASONING, text)
                return [piece, State(_REASONING, {"field": field})]
        # Mistral puts its reasoning among the content.
        text = "".join(text_of(part.get("thinking")) for part in objects(delta.get("content")))
        return [PartDelta(_REASONING, PartKind.REASONING, text)] if text else []

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams a detail in pieces, and wants it back whole."""
        if not (self._details and _continues(detail, last := self._details[-1])):
            self._details.append(Draft(detail))
            return
        for key, value in detail.items():
            if value and key in ("text", "summary"):
                last.extend(key, value)
            elif value:
                last.fields[key] = value

    def _signatures(self, calls: list[Json], events: list[StreamEvent]) -> list[Heard]:
        """Gemini signs a call as it begins, or in a later piece of its own."""
        begun = sum(isinstance(e, PartStart) and e.kind is PartKind.TOOL_CALL for e in events)
        self._calls += begun
        return [
            State(None, {"call": max(at, 0), "extra_content": call["extra_content"]})
            for at, call in enumerate(calls, self._calls - len(calls))
            if call.get("extra_content")
        ]

    def _finish(self, finish: Finish, choice: Json) -> None:
        self._ending.stop = stop_for(finish)
        sequence = string(choice.get("stop_reason"))  # vLLM tells.
        if sequence and finish.reason == "stop" and self._ending.stop is Stop.END:
            self._ending.stop, self._ending.sequence = Stop.SEQUENCE, sequence


def _with_refusal(delta: Json, events: list[StreamEvent]) -> Sequence[Heard]:
    """The decoder gives both the content and a refusal as text."""
    holders = (delta, *objects(delta.get("content")))
    if not (refusal := "".join(string(each.get("refusal")) for each in holders)):
        return events
    words = [it for it in events if isinstance(it, PartDelta) and it.kind is PartKind.TEXT]
    content = [PartDelta(it.index, it.kind, text_of(delta.get("content"))) for it in words[:1]]
    return [*content, Refused(refusal), *(event for event in events if event not in words)]


def _continues(detail: Json, last: Draft) -> bool:
    same = all(detail.get(key) == last.fields.get(key) for key in ("type", "index"))
    return same and "data" not in detail


def _holds_data(image: object) -> bool:
    if isinstance(image, dict):
        return any(_holds_data(value) for key, value in image.items() if key != "type")
    return bool(string(image))


def _is_reasoning(event: StreamEvent) -> bool:
    return isinstance(event, PartStart | PartDelta) and event.kind is PartKind.REASONING
