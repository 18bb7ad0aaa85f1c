"""Responses events to neutral events."""

from collections import defaultdict
from collections.abc import Iterator
from io import StringIO

from proxy.core.failure import ProviderError
from proxy.core.stream import (
    End,
    Finish,
    Frame,
    OpaqueState,
    PartDelta,
    PartEnd,
    PartKind,
    PartStart,
    Progress,
    Runnable,
    Start,
    StreamEvent,
    Untranslatable,
)
from proxy.core.usage import Usage
from proxy.formats import errors, finishes, sse, usage
from proxy.formats.arguments import as_text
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
from proxy.formats.history import text_of
from proxy.formats.responses.client import text_part

_KINDS = {"message": PartKind.TEXT, "reasoning": PartKind.REASONING}
_CALL_INPUTS = ("arguments", "input", "action", "actions", "operation")
_HOSTED_CALLS = ("clock_call", "program", "multi_agent_call")
"""They have a call id, and yet run at OpenAI."""
_NAMED_CALLS = ("function_call", "custom_tool_call")
_FAILED = "The response failed."
_OUTLINE = ("added", "done")
_WORDS = ("output_text", "text", "refusal")
_AUDIO = ("response.audio.", "response.output_audio")
_FEES = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}
_TEXT_DELTAS = (
    "response.output_text.delta",
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
)


class ResponsesDecoder:
    def __init__(self, with_state: bool) -> None:
        self._with_state = with_state
        self._response: Json = {}
        self._kinds: dict[int, PartKind] = {}
        self._ids: dict[str, int] = {}
        self._items: dict[int, Json] = {}
        self._streamed: defaultdict[int, StringIO] = defaultdict(StringIO)
        self._done: dict[int, Json] = {}
        self._unnamed: set[int] = set()
        """Calls that were announced with no name or id. They begin once they are done."""
        self._refusing: set[int] = set()
        self._sequence: object = None

    def decode(self, payload: Json) -> list[StreamEvent]:
        self._sequence = payload.get("sequence_number")
        name = payload["type"]
        lost: list[StreamEvent] = [Untranslatable("audio")] if name.startswith(_AUDIO) else []
        if name.endswith(".delta"):
            return lost + self._delta(payload) if payload.get("delta") else lost
        match name:
            case "response.created":
                self._response = members(payload["response"])
                return [Start()]
            case "response.output_item.added":
                return self._added(self._index(payload), payload["item"])
            case "response.output_item.done":
                return self._completed(self._index(payload), payload["item"])
            case "response.completed" | "response.incomplete":
                return self.terminal(payload["response"], name.removeprefix("response."))
            case "response.reasoning_summary_part.added" if payload.get("summary_index"):
                return [PartDelta(count(payload.get("output_index")), PartKind.REASONING, "\n\n")]
            case "response.failed" | "response.error" | "response.cancelled":
                return _failed(members(payload.get("response")) or payload)
            case "response.function_call_arguments.done" | "response.custom_tool_call_input.done":
                return [Runnable()]
        # Work on the provider's side is `response.KIND.STAGE`: `response.compaction.compacting`.
        return [Progress(), *lost] if name.count(".") > 1 and not name.endswith(_OUTLINE) else lost

    def piece(self, payload: Json) -> PartDelta | None:
        if payload["type"] not in _TEXT_DELTAS or self._unnamed:
            return None
        index, text = payload.get("output_index"), payload.get("delta")
        if not (text and type(text) is str and type(index) is int and index in self._kinds):
            return None
        self._sequence = payload.get("sequence_number")
        self._streamed[index].write(text)
        return PartDelta(index, self._kinds[index], text)

    def terminal(self, response: Json, event: str = "") -> list[StreamEvent]:
        """The whole response, which may hold items that no event announced."""
        status, cause = string(response.get("status")), _cause(response)
        if response.get("error") or finishes.failure(cause, status):
            return _failed(response)
        events: list[StreamEvent] = []
        for position, item in enumerate(response.get("output") or ()):
            index = self._ids.get(string(item.get("id")), position)
            if index not in self._done:
                events += self._completed(index, item)
        if used := usage_in(response):
            events.append(used)
        if event and status not in (event, "incomplete"):  # A gateway's own word, or none.
            status, cause = event, cause or status
        return [*events, Finish(status, cause), End()]

    def conclude(self, trusted: bool) -> list[Frame]:
        unfinished = [index for index in self._kinds if index not in self._done]
        if not trusted or any(self._kinds[each] is PartKind.TOOL_CALL for each in unfinished):
            return []
        frames = [
            self._made("response.output_item.done", output_index=each, item=self._closed(each))
            for each in unfinished
        ]
        output = [item for _, item in sorted(self._done.items())]
        response = {**self._response, "status": "completed", "output": output}
        return [*frames, self._made("response.completed", response=response)]

    def _closed(self, index: int) -> Json:
        item = {**self._items[index], "status": "completed"}
        if self._kinds[index] is PartKind.TEXT:
            item["content"] = [text_part(self._streamed.get(index, StringIO()).getvalue())]
        return item

    def _made(self, name: str, **fields: object) -> Frame:
        payload = {"type": name, "sequence_number": count(self._sequence) + 1, **fields}
        return Frame(sse.named(payload), self.decode(payload), payload)

    def _index(self, payload: Json) -> int:
        """llama.cpp leaves `output_index` out, and then only the item's id tells."""
        if "output_index" in payload:
            return count(payload["output_index"])
        item_id = string(payload.get("item_id") or members(payload.get("item")).get("id"))
        return self._ids.get(item_id, len(self._kinds))

    def _delta(self, payload: Json) -> list[StreamEvent]:
        index, text = payload.get("output_index"), payload["delta"]
        if type(index) is not int or index not in self._kinds or type(text) is not str:
            index, text = self._index(payload), string(text)
            if len(self._streamed) > MOST_PARTS:
                raise MalformedError(f"the answer has more than {MOST_PARTS} parts")
        if index in self._unnamed:
            return [Progress()]
        self._streamed[index].write(text)
        if refusal := payload["type"] == "response.refusal.delta":
            self._refusing.add(index)
        return [PartDelta(index, self._kinds.get(index) or PartKind.TEXT, text, refusal)]

    def _added(self, index: int, item: Json, *, done: bool = False) -> list[StreamEvent]:
        other = _KINDS.get(item["type"], PartKind.OTHER)
        kind = PartKind.TOOL_CALL if is_client_call(item) else other
        self._kinds[index], self._items[index] = kind, item
        if item_id := string(item.get("id")):
            self._ids[item_id] = index
        if kind is PartKind.TOOL_CALL and not (done or (item.get("call_id") and tool_name(item))):
            self._unnamed.add(index)
            return [Progress()]
        self._unnamed.discard(index)
        return [PartStart(index, kind, string(item.get("call_id")), tool_name(item))]

    def _completed(self, index: int, item: Json) -> list[StreamEvent]:
        begun = index in self._kinds and index not in self._unnamed
        events = [] if begun else self._added(index, item, done=True)
        self._done[index] = item
        kind, streamed = self._kinds[index], self._streamed.pop(index, None)
        if kind is PartKind.TOOL_CALL:
            # The item is what clients go by, and the pieces may have stopped short of it.
            whole, so_far = call_input(item), streamed.getvalue() if streamed and begun else ""
            if whole != so_far and whole.startswith(so_far):
                events.append(PartDelta(index, kind, whole.removeprefix(so_far)))
            events.append(Runnable())
        else:
            if streamed is None:
                events += _unstreamed(index, kind, item)
            events += self._beside_text(index, kind, members(item))
        return [*events, PartEnd(index)]

    def _beside_text(self, index: int, kind: PartKind, item: Json) -> Iterator[StreamEvent]:
        if kind is PartKind.OTHER:
            yield Untranslatable(string(item.get("type")))
        elif kind is PartKind.TEXT:
            for part in objects(item.get("content")):
                if (name := string(part.get("type"))) and name not in _WORDS:
                    yield Untranslatable(name)
                if part.get("annotations"):
                    yield Untranslatable(CITATIONS)
                if (refusal := string(part.get("refusal"))) and index not in self._refusing:
                    yield PartDelta(index, kind, refusal, refusal=True)
        elif self._with_state:
            # An id with no encrypted content refers to storage, and nothing was stored.
            wanted = ("id", "encrypted_content") if item.get("encrypted_content") else ()
            native = {key: item[key] for key in (*wanted, "content") if item.get(key)}
            yield OpaqueState(index, native and {**native, "summary": item.get("summary") or []})


def _unstreamed(index: int, kind: PartKind, item: Json) -> list[StreamEvent]:
    summary = (string(part.get("text")) for part in objects(item.get("summary")))
    text = text_of(item.get("content")) or "\n\n".join(summary)
    has_content = text or item.get("encrypted_content") or item.get("summary")
    return [PartDelta(index, kind, text)] if has_content else []


def usage_in(payload: Json) -> Usage | None:
    """For a response, or an event that holds one."""
    response = members(payload.get("response")) or payload
    if not (reported := response.get("usage")):
        return None
    fees: dict[str, int] = {}
    for item in objects(response.get("output")):
        # Opening a page that a search found has no fee.
        searches = members(item.get("action")).get("type", "search") == "search"
        if searches and (fee := _FEES.get(string(item.get("type")))):
            fees[fee] = fees.get(fee, 0) + 1
    return usage.read(members(reported), response, fees)


def decode_answer(body: Json, with_state: bool) -> list[StreamEvent]:
    if is_event(body):
        raise MalformedError("the reply is an event of a stream, not an answer")
    concluded = body.get("status") in ("completed", "incomplete", "failed")
    if not (body.get("output") or concluded or body.get("background")):
        raise MalformedError("the answer has no output")
    return ResponsesDecoder(with_state).terminal(body)


def is_event(payload: Json) -> bool:
    return string(payload.get("type")).startswith("response.")


def is_client_call(item: Json) -> bool:
    """Whatever has a call id is the client's to run, unless it is known to run at the provider."""
    kind = string(item.get("type"))
    hosted = string(members(item.get("environment")).get("type")).startswith("container")
    if kind.endswith("_output") or hosted or item.get("execution") == "server":
        return False
    if kind in _HOSTED_CALLS or (kind == "video_read_call" and _is_read_at_provider(item)):
        return False
    return bool(item.get("call_id")) or kind in _NAMED_CALLS


def tool_name(item: Json) -> str:
    """A built-in tool is named by its item's type: `shell`, `apply_patch`, `computer`."""
    kind = string(item.get("type"))
    return string(item.get("name")) or ("" if kind in _NAMED_CALLS else kind.removesuffix("_call"))


def call_input(item: Json) -> str:
    return as_text(next((item[key] for key in _CALL_INPUTS if item.get(key)), ""))


def _is_read_at_provider(call: Json) -> bool:
    return bool(call.get("file_id")) and not call.get("execution")


def _cause(response: Json) -> str:
    return string(members(response.get("incomplete_details")).get("reason"))


def _failed(response: Json) -> list[StreamEvent]:
    error = members(response.get("error")) or {"message": response.get("message")}
    told = {"error_type": response.get("error_type"), **error}
    if any(told.values()):
        failure = errors.from_payload({**told, "message": error.get("message") or _FAILED})
    else:
        failure = finishes.failure(_cause(response)) or ProviderError(_FAILED)
    events = after_usage(usage_in(response), failure)
    # Azure says nothing here and gives its reason in the next event, so that is not yet the end.
    return [*events, End()] if error.get("message") else events
