"""An answer as a Gemini provider would give it."""

from typing import ClassVar

from proxy.core.mark import MARK
from proxy.core.stream import PartKind
from proxy.core.usage import Usage
from proxy.formats import json
from proxy.formats.base import Json
from proxy.formats.conversion.answer import Ending, OutputPart, ResponseMeta, Stop
from proxy.formats.gemini.client import chunk, gemini_usage
from proxy.formats.gemini.parts import SKIP_SIGNATURE, field, pick
from proxy.formats.gemini.state import signature_for

_REASONS = {Stop.LIMIT: "MAX_TOKENS", Stop.FILTER: "SAFETY"}


class GeminiResponseEncoder:
    """Clients drop thoughts from a history, so their state goes on the next call, or at the end."""

    takes_broken_arguments: ClassVar[bool] = False
    takes_blank_text: ClassVar[bool] = True
    repeats_text: ClassVar[bool] = False

    def __init__(self, meta: ResponseMeta) -> None:
        self._head = {"modelVersion": meta.model, "responseId": MARK + meta.id}
        thinking = pick(field(meta.request, "generationConfig"), "thinkingConfig")
        self._shows_thoughts = bool(pick(thinking, "includeThoughts"))
        self._parts: list[Json] = []
        """For an unstreamed answer."""
        self._streams = meta.request.stream
        self._states: list[str] = []
        self._called = False
        self._source: int | None = None
        """Of the text so far."""

    def start(self, usage: Usage) -> list[Json]:
        return []

    def open(self, part: OutputPart) -> list[Json]:
        return []

    def piece(self, part: OutputPart, text: str) -> Json:
        parts = self._words(part, text) if self._streams else []
        return chunk(self._head, parts) if parts else {}

    def close(self, part: OutputPart) -> list[Json]:
        parts = [] if self._streams else self._words(part, part.text)
        if part.kind is PartKind.REASONING:
            self._states.append(part.wrapped_state)
        elif part.kind is PartKind.TOOL_CALL:
            call = {"id": part.call_id, "name": part.tool.name, "args": json.object_in(part.text)}
            filler = {} if self._called else {"thoughtSignature": SKIP_SIGNATURE}
            parts, self._called = [{"functionCall": call, **(self._signature() or filler)}], True
        self._parts += parts
        return [chunk(self._head, parts)] if parts else []

    def finish(self, parts: list[OutputPart], ending: Ending) -> list[Json]:
        return [self._last([{"text": "", **self._signature()}], parts, ending)]

    def whole(self, parts: list[OutputPart], ending: Ending) -> Json:
        if signature := self._signature():
            ends_in_text = self._parts and self._parts[-1].keys() == {"text"}
            self._parts.append((self._parts.pop() if ends_in_text else {"text": ""}) | signature)
        return self._last(self._parts, parts, ending)

    def _words(self, part: OutputPart, text: str) -> list[Json]:
        if part.kind is PartKind.REASONING:
            return [{"text": text, "thought": True}] if text and self._shows_thoughts else []
        if part.kind is not PartKind.TEXT:
            return []
        # Clients join all text with nothing between.
        apart = self._source not in (None, part.source) and not text[:1].isspace()
        self._source = part.source
        return [{"text": "\n\n" * apart + text}]

    def _signature(self) -> Json:
        states, self._states = self._states, []
        return {"thoughtSignature": signature_for(states)} if states else {}

    def _last(self, content: list[Json], parts: list[OutputPart], ending: Ending) -> Json:
        refused = ending.stop is not Stop.CALLS and any(each.refuses for each in parts)
        reason = "SAFETY" if refused else _REASONS.get(ending.stop, "STOP")
        head = {**self._head, "usageMetadata": gemini_usage(ending.usage)}
        return chunk(head, content, finishReason=reason)
