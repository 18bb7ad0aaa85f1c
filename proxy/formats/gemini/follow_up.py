"""A Gemini answer whose calls were denied: asking again, and adding the next answer to it."""

from itertools import groupby

from proxy.core.request import Request
from proxy.core.stream import Finish, Frame
from proxy.formats import sse
from proxy.formats.base import Json, members, objects
from proxy.formats.calls import Denials
from proxy.formats.follow_up import GAP, Split, by_events, with_turns
from proxy.formats.gemini.client import chunk
from proxy.formats.gemini.history import failed_result
from proxy.formats.gemini.parts import parts_of, pick, words


class GeminiDraft:
    def __init__(self) -> None:
        self._parts: list[Json] = []

    def add(self, payload: Json) -> None:
        self._parts += (it for it in _parts(payload) if it != {"text": ""})

    def follow_up(self, request: Request, denials: Denials) -> Request:
        said: list[Json] = []
        for is_text, run in groupby(self._parts, lambda part: part.keys() == {"text"}):
            parts = [*run]
            said += [{"text": words({"parts": parts})}] if is_text else parts
        calls = filter(None, (members(pick(part, "functionCall")) for part in said))
        results = [*map(failed_result, calls, denials.values())]
        turns = [{"role": "model", "parts": said}, {"role": "user", "parts": results}]
        return with_turns(request, "contents", turns)


class GeminiJoiner:
    def __init__(self) -> None:
        self._head: Json = {}
        self._has_text = self._owes_gap = False

    def split(self, frame: Frame) -> Split:
        payload, candidate = frame.payload, _candidate(frame.payload)
        if not candidate:
            return ([], [frame]) if payload else by_events(frame)
        if not (reason := candidate.get("finishReason")):
            return [frame], []
        head = {key: value for key, value in payload.items() if key != "candidates"}
        ending = chunk(head, [{"text": ""}], finishReason=reason)
        late = [
            Frame(sse.unnamed(ending), [it for it in frame.events if type(it) is Finish], ending)
        ]
        if all(part == {"text": ""} for part in _parts(payload)):
            return [], late
        unfinished = {key: value for key, value in candidate.items() if key != "finishReason"}
        content = {**payload, "candidates": [unfinished]}
        early = [it for it in frame.events if type(it) is not Finish]
        return [Frame(sse.unnamed(content), [*early], content)], late

    def watch(self, payload: Json) -> None:
        if "responseId" in payload:
            self._head = {"responseId": payload["responseId"]}
        self._has_text = self._has_text or bool(words(_candidate(payload).get("content")))

    def resume(self) -> None:
        self._owes_gap = self._has_text

    def joined(self, frame: Frame) -> list[Frame]:
        if not frame.payload:
            return [frame]
        payload = frame.payload | self._head
        if self._owes_gap and (parts := _set_apart(payload)) != _parts(payload):
            payload, self._owes_gap = _with_parts(payload, parts), False
        return [Frame(sse.unnamed(payload), frame.events, payload)]

    def whole(self, earlier: Json, later: Json) -> Json:
        return _with_parts(later, [*_parts(earlier), *_set_apart(later)])


def _candidate(payload: Json) -> Json:
    return next(iter(objects(payload.get("candidates"))), {})


def _parts(payload: Json) -> list[Json]:
    return parts_of(_candidate(payload).get("content"))


def _with_parts(payload: Json, parts: list[Json]) -> Json:
    content = {"role": "model", "parts": parts}
    return {**payload, "candidates": [{**_candidate(payload), "content": content}]}


def _set_apart(payload: Json) -> list[Json]:
    """Its parts, with a gap before the first words."""
    parts = _parts(payload)
    first = next((part for part in parts if words({"parts": part})), None)
    return [{**it, "text": GAP + it["text"]} if it is first else it for it in parts]
