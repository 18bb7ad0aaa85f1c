"""Converse events to neutral events. Each comes as an object whose one key is its name."""

from collections.abc import Iterator

from proxy.core.stream import (
    End,
    Finish,
    Frame,
    OpaqueState,
    PartDelta,
    PartEnd,
    PartKind,
    PartStart,
    Runnable,
    StreamEvent,
    Untranslatable,
)
from proxy.core.usage import Bill, Line, Usage
from proxy.formats import finishes
from proxy.formats.arguments import as_text
from proxy.formats.base import Json, MalformedError, count, members, objects, string
from proxy.formats.conversion.draft import Draft
from proxy.formats.conversion.losses import CITATIONS


class ConverseDecoder:
    """Only a call or a provider's own tool has an opening. The usage comes last."""

    def __init__(self) -> None:
        self._open: dict[int, PartKind] = {}
        self._thoughts: dict[int, Draft] = {}
        self._stopped = False

    def decode(self, payload: Json) -> list[StreamEvent]:
        [(name, event), *_] = payload.items()
        index = count(event.get("contentBlockIndex"))
        match name:
            case "contentBlockStart":
                return [*self._start(index, event["start"])]
            case "contentBlockDelta":
                return [*self._delta(index, event["delta"])]
            case "contentBlockStop":
                return [*self._stop(index)]
            case "messageStop" if reason := string(event.get("stopReason")):
                self._stopped = True
                return [finishes.failure(reason) or Finish(reason)]
            case "metadata":
                return [*filter(None, [_usage(event)]), *[End()] * self._stopped]
        return []

    def piece(self, payload: Json) -> None:
        return None

    def conclude(self, trusted: bool) -> list[Frame]:
        return []

    def _start(self, index: int, start: Json) -> Iterator[StreamEvent]:
        call = members(start.get("toolUse"))
        if call and call.get("type") != "server_tool_use":
            kind = self._open[index] = PartKind.TOOL_CALL
            yield PartStart(index, kind, string(call.get("toolUseId")), string(call.get("name")))
        elif start:
            self._open[index] = PartKind.OTHER
            yield Untranslatable(string(call.get("type")) or min(start))
            yield PartStart(index, PartKind.OTHER)

    def _delta(self, index: int, delta: Json) -> Iterator[StreamEvent]:
        if "citation" in delta:
            yield Untranslatable(CITATIONS)
        if "toolUse" in delta and index not in self._open:
            raise MalformedError("a tool call has arguments, but never began")
        thought = members(delta.get("reasoningContent"))
        if index not in self._open:
            self._open[index] = PartKind.REASONING if "reasoningContent" in delta else PartKind.TEXT
            yield PartStart(index, self._open[index])
        for key, piece in thought.items():
            self._thoughts.setdefault(index, Draft({})).extend(key, piece)
        text = (
            delta.get("text") or thought.get("text") or members(delta.get("toolUse")).get("input")
        )
        if text or any(thought.values()):
            yield PartDelta(index, self._open[index], as_text(text))

    def _stop(self, index: int) -> Iterator[StreamEvent]:
        if draft := self._thoughts.pop(index, None):
            yield OpaqueState(index, _state(draft.whole()))
        if self._open.pop(index, None) is PartKind.TOOL_CALL:
            yield Runnable()
        yield PartEnd(index)


def decode_answer(body: Json) -> list[StreamEvent]:
    content, reason = body["output"]["message"]["content"], body.get("stopReason")
    if not (content or reason):
        raise MalformedError("the answer is empty, with no stop reason")
    payloads = [event for index, block in enumerate(content) for event in _streamed(index, block)]
    payloads += [{"messageStop": {"stopReason": reason or "end_turn"}}, {"metadata": body}]
    decode = ConverseDecoder().decode
    return [event for payload in payloads for event in decode(payload)]


def _streamed(index: int, block: Json) -> Iterator[Json]:
    place, delta = {"contentBlockIndex": index}, block
    if thought := block.get("reasoningContent"):
        delta = {"reasoningContent": thought.get("reasoningText") or thought}
    elif cited := block.get("citationsContent"):
        text = "".join(string(each.get("text")) for each in objects(cited.get("content")))
        delta = {"text": text, "citation": {}}
    elif "text" not in block:
        yield {"contentBlockStart": {**place, "start": block}}
    yield {"contentBlockDelta": {**place, "delta": delta}}
    yield {"contentBlockStop": place}


def _state(thought: Json) -> Json:
    """Models that do not sign their reasoning refuse to be sent it back."""
    if redacted := thought.get("redactedContent"):
        return {"redactedContent": redacted}
    return {"reasoningText": {"text": "", **thought}} if thought.get("signature") else {}


def _usage(holder: Json) -> Usage | None:
    reported = members(holder.get("usage"))
    names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
    if not (tokens := Usage(*(count(reported.get(name)) for name in names))).total:
        return None
    long = (it for it in objects(reported.get("cacheDetails")) if it.get("ttl") == "1h")
    special = {"cache_write_1h": sum(count(each.get("inputTokens")) for each in long)}
    tier = string(members(holder.get("serviceTier")).get("type"))
    return Bill([Line(tokens, special)], {"service_tier": tier} if tier else {}).usage()
