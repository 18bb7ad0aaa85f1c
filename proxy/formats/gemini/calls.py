"""The tool calls in Gemini's chunks, where each comes whole."""

from collections.abc import Sequence

from proxy.core.stream import Frame, PartDelta, PartKind
from proxy.formats import sse
from proxy.formats.base import Json, MalformedError, members, objects, string
from proxy.formats.calls import Denials, SeenCall
from proxy.formats.gemini.parts import CallNames, parts_of, pick, words


class GeminiCalls:
    def __init__(self) -> None:
        self._names = CallNames()
        self._has_text = False

    def scan(self, payload: Json) -> Sequence[SeenCall]:
        found = []
        for candidate in objects(payload.get("candidates")):
            self._has_text = self._has_text or bool(words(candidate.get("content")))
            for part in parts_of(candidate.get("content")):
                if call := members(pick(part, "functionCall")):
                    found.append(self._seen(call))
        return found

    def rewrite(self, frame: Frame, calls: Sequence[SeenCall], denials: Denials) -> list[Frame]:
        if not any(call in denials for call in calls):
            return [frame]
        remaining, texts, candidates = iter(calls), [], []
        for candidate in objects(frame.payload["candidates"]):
            parts = []
            for part in parts_of(content := candidate.get("content")):
                if members(pick(part, "functionCall")) and (call := next(remaining)) in denials:
                    texts.append("\n\n" * self._has_text + denials[call])
                    self._has_text = True
                    parts.append({"text": texts[-1]})
                else:
                    parts.append(part)
            # Its words and its tokens may spell the call out.
            kept = {
                k: v for k, v in candidate.items() if k not in ("finishMessage", "logprobsResult")
            }
            candidates.append({**kept, "content": {**members(content), "parts": parts}})
        payload = {**frame.payload, "candidates": candidates}
        events = [PartDelta(-1, PartKind.TEXT, "".join(texts)), *frame.events]
        return [Frame(sse.unnamed(payload), events, payload)]

    def _seen(self, call: Json) -> SeenCall:
        if pick(call, "partialArgs") or pick(call, "willContinue"):
            raise MalformedError(
                "a call in pieces cannot be reviewed; turn off streamFunctionCallArguments"
            )
        name = self._names.of(call)
        seen = SeenCall(string(call.get("id")) or name, string(call.get("name")), complete=True)
        seen.extend(call.get("args"))
        return seen
