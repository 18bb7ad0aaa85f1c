"""The tool calls in Gemini's chunks, where each comes whole."""

from collections.abc import Sequence

from proxy.core.stream import Frame, PartDelta, PartKind
from proxy.formats import sse
from proxy.formats.base import Json, MalformedError, members, objects, string
from proxy.formats.calls import Denials, SeenCall
from proxy.formats.gemini.parts import SKIP_SIGNATURE, CallNames, parts_of, pick, words
from proxy.formats.gemini.state import states_in


class GeminiCalls:
    def __init__(self) -> None:
        self._names = CallNames()
        self._has_text = False
        self._lost_signature = False
        """Only a turn's first call has one, and Google wants it of whichever is first now."""

    def scan(self, payload: Json) -> Sequence[SeenCall]:
        found = []
        for candidate in objects(payload.get("candidates")):
            self._has_text = self._has_text or bool(words(candidate.get("content")))
            for part in parts_of(candidate.get("content")):
                if call := members(pick(part, "functionCall")):
                    found.append(self._seen(call))
        return found

    def rewrite(self, frame: Frame, calls: Sequence[SeenCall], denials: Denials) -> list[Frame]:
        if not any(self._lost_signature or call in denials for call in calls):
            return [frame]
        remaining, texts, candidates = iter(calls), [], []
        for candidate in objects(frame.payload["candidates"]):
            parts = []
            for part in parts_of(content := candidate.get("content")):
                if not members(pick(part, "functionCall")):
                    parts.append(part)
                elif (call := next(remaining)) in denials:
                    parts.append(self._denied(part, denials[call]))
                    texts.append(parts[-1]["text"])
                else:
                    parts.append(self._allowed(part))
            # Its words and its tokens may spell the call out.
            kept = {
                k: v for k, v in candidate.items() if k not in ("finishMessage", "logprobsResult")
            }
            candidates.append({**kept, "content": {**members(content), "parts": parts}})
        payload = {**frame.payload, "candidates": candidates}
        events = [*(PartDelta(-1, PartKind.TEXT, text) for text in texts), *frame.events]
        return [Frame(sse.unnamed(payload), events, payload)]

    def _denied(self, part: Json, denial: str) -> Json:
        """Another target's reasoning stays, since that target will want it back."""
        text, self._has_text = "\n\n" * self._has_text + denial, True
        if signature := string(pick(part, "thoughtSignature")):
            self._lost_signature = True
        return {"text": text} | ({"thoughtSignature": signature} if states_in(signature) else {})

    def _allowed(self, part: Json) -> Json:
        lost, self._lost_signature = self._lost_signature, False
        if lost and not pick(part, "thoughtSignature"):
            return {**part, "thoughtSignature": SKIP_SIGNATURE}
        return part

    def _seen(self, call: Json) -> SeenCall:
        if pick(call, "partialArgs") or pick(call, "willContinue"):
            raise MalformedError(
                "a call in pieces cannot be reviewed; turn off streamFunctionCallArguments"
            )
        name = self._names.of(call)
        seen = SeenCall(string(call.get("id")) or name, string(call.get("name")), complete=True)
        seen.extend(call.get("args"))
        return seen
