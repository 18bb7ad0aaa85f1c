"""Gemini's chunks to neutral events. An unstreamed answer is one such chunk."""

from collections.abc import Iterator

from proxy.core.request import Request
from proxy.core.stream import (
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
from proxy.formats import finishes, json
from proxy.formats.base import (
    MOST_PARTS,
    Json,
    MalformedError,
    after_usage,
    count,
    members,
    objects,
    string,
)
from proxy.formats.conversion.losses import CITATIONS
from proxy.formats.gemini.parts import CallNames, field, parts_of, pick

_SOURCES = ("groundingMetadata", "citationMetadata", "urlContextMetadata")
_BESIDE_CONTENT = {"text", "thought", "thoughtSignature", "partMetadata"}


class GeminiDecoder:
    """Gemini has no end marker: a stream ends with its connection."""

    def __init__(self, candidates: int, with_state: bool) -> None:
        self._expected, self._with_state = candidates, with_state
        self._finished: set[int] = set()
        self._open: dict[int, PartStart] = {}
        """The run of text or of thought that each candidate is in."""
        self._parts = self._calls = 0
        self._names = CallNames()
        self._signature = ""
        """A text's, which waits so as not to cut that in two."""
        self._searches = 0

    def decode(self, payload: Json) -> list[StreamEvent]:
        events: list[StreamEvent] = []
        finish = None
        if blocked := string(members(payload.get("promptFeedback")).get("blockReason")):
            finish = Finish("content_filter", blocked)
        for candidate in payload.get("candidates") or ():
            number = count(candidate.get("index"))
            if number >= MOST_PARTS:
                raise MalformedError(f"the answer has more than {MOST_PARTS} candidates")
            if any(map(candidate.get, _SOURCES)):
                events.append(Untranslatable(CITATIONS))
                queries = members(candidate.get("groundingMetadata")).get("webSearchQueries")
                self._searches = max(self._searches, len(queries or ()))
            for part in parts_of(candidate.get("content")):
                events += self._part(number, part)
            if reason := string(candidate.get("finishReason")):
                if failure := finishes.failure(reason):
                    return after_usage(usage_in(payload), failure)
                events += self._close(number)
                self._finished.add(number)
                finish = Finish(reason) if len(self._finished) >= self._expected else None
        if used := usage_in(payload, self._searches):
            events.append(used)
        return [*events, finish] if finish else events

    def piece(self, payload: Json) -> None:
        return None

    def conclude(self, trusted: bool) -> list[Frame]:
        return []

    def _part(self, candidate: int, part: Json) -> Iterator[StreamEvent]:
        signature = string(part.get("thoughtSignature")) if self._with_state else ""
        if call := members(pick(part, "functionCall")):
            yield from self._close(candidate)
            if signature:
                yield OpaqueState(None, {"call": self._calls, "signature": signature})
            yield from self._call(call)
        elif others := part.keys() - _BESIDE_CONTENT:
            yield from self._close(candidate)
            label = string(members(part.get("inlineData") or part.get("fileData")).get("mimeType"))
            yield Untranslatable(
                ("image" if label.startswith("image") else "file") if label else min(others)
            )
            yield PartStart(index := self._next_part(), PartKind.OTHER)
            yield PartEnd(index)
        else:
            kind = PartKind.REASONING if part.get("thought") else PartKind.TEXT
            text, run = string(part.get("text")), self._open.get(candidate)
            self._signature = signature or self._signature
            if text and not (run and run.kind is kind):
                yield from self._close(candidate)
                run = self._open[candidate] = PartStart(self._next_part(), kind)
                yield run
            if text and run:
                yield PartDelta(run.index, kind, text)

    def _call(self, call: Json) -> Iterator[StreamEvent]:
        index, kind, name = self._next_part(), PartKind.TOOL_CALL, self._names.of(call)
        self._calls += 1
        # Where the answer is translated, a call with no id is given one in its client's form.
        call_id = string(call.get("id")) or ("" if self._with_state else name)
        yield PartStart(index, kind, call_id, string(call.get("name")))
        yield PartDelta(index, kind, json.dumps(call.get("args") or {}).decode())
        yield Runnable()
        yield PartEnd(index)

    def _close(self, candidate: int) -> Iterator[StreamEvent]:
        if run := self._open.pop(candidate, None):
            yield PartEnd(run.index)
        if signature := self._signature:
            self._signature = ""
            yield OpaqueState(None, {"signature": signature})

    def _next_part(self) -> int:
        self._parts += 1
        return self._parts - 1


def decoder(request: Request, with_state: bool) -> GeminiDecoder:
    asked = count(pick(field(request, "generationConfig"), "candidateCount"))
    return GeminiDecoder(asked or 1, with_state)


def decode_answer(body: Json, with_state: bool) -> list[StreamEvent]:
    """A body that parses was not cut short, so with content a missing reason is no fault."""
    candidates = []
    for number, each in enumerate(body.get("candidates") or ()):
        if not (each.get("finishReason") or parts_of(each.get("content"))):
            raise MalformedError("the answer is empty, with no finish reason")
        candidates.append(
            {**each, "index": number, "finishReason": each.get("finishReason") or "STOP"}
        )
    if not (candidates or members(body.get("promptFeedback")).get("blockReason")):
        raise MalformedError("the answer has no candidates")
    return GeminiDecoder(len(candidates), with_state).decode({**body, "candidates": candidates})


def usage_in(payload: Json, searches: int = 0) -> Usage | None:
    reported = members(payload.get("usageMetadata"))
    prompt, thoughts = (
        count(reported.get("promptTokenCount")),
        count(reported.get("thoughtsTokenCount")),
    )
    cached = min(count(reported.get("cachedContentTokenCount")), prompt)
    tokens = Usage(
        prompt - cached + count(reported.get("toolUsePromptTokenCount")),
        count(reported.get("candidatesTokenCount")) + thoughts,
        cached,
    )
    if not tokens.total:
        return None
    special = {
        "input_audio": _modality(reported.get("promptTokensDetails"), "AUDIO"),
        "output_audio": _modality(reported.get("candidatesTokensDetails"), "AUDIO"),
        "output_image": _modality(reported.get("candidatesTokensDetails"), "IMAGE"),
    }
    fees = {"web_searches": searches} if searches else {}
    return Bill([Line(tokens, special)], fees=fees, reasoning=thoughts).usage()


def _modality(details: object, name: str) -> int:
    return sum(count(it.get("tokenCount")) for it in objects(details) if it.get("modality") == name)
