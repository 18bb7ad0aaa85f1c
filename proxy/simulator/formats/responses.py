"""OpenAI Responses."""

from itertools import count

from proxy.simulator.formats.base import OpenAIFormat
from proxy.simulator.parts import Part
from proxy.simulator.wire import Json, event

_AT_LIMIT = {"reason": "max_output_tokens"}
_ABORTED: Json = {"status": "incomplete", "incomplete_details": {"reason": "abort"}}


class Responses(OpenAIFormat):
    garbage = b'event: response.output_text.delta\ndata: {"type": <garbage>\n\n'

    def __init__(self, tag: str, request: Json, parts: list[Part], at_limit: bool = False) -> None:
        super().__init__(tag, request, parts, at_limit)
        self._sequence = count()

    def whole(self, *, finished: bool = True) -> Json:
        return self._response(self._status if finished else "in_progress") | {
            "output": [self._item(part, done=True) for part in self.parts],
            "usage": {
                "input_tokens": self.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": self.length,
                "output_tokens_details": {"reasoning_tokens": self._reasoning_tokens},
                "total_tokens": self.input_tokens + self.length,
            },
        }

    def overloaded(self) -> bytes:
        error = self.error(self.overloaded_status, self.tag)["error"]
        cause = {"code": error["code"], "message": error["message"]}
        notice = event({"type": "error", "sequence_number": next(self._sequence), "error": error})
        return notice + self._event("failed", response=self._response("failed") | {"error": cause})

    def aborted(self) -> bytes:
        return self._event("incomplete", response=self._response("incomplete") | _ABORTED)

    def whole_aborted(self) -> Json:
        return self.whole() | _ABORTED

    def empty(self) -> bytes:
        return self._start() + self._event("completed", response=self._response("completed"))

    def _start(self) -> bytes:
        response = self._response("in_progress")
        created = self._event("created", response=response)
        return created + self._event("in_progress", response=response)

    def _open(self, part: Part) -> bytes:
        item = self._item(part, done=False)
        added = self._event("output_item.added", output_index=part.index, item=item)
        if part.kind == "text":
            added += self._within(part, "content_part.added", part=_output_text(""))
        elif part.kind == "reasoning":
            added += self._within(part, "reasoning_summary_part.added", part=_summary_text(""))
        return added

    def _delta(self, part: Part, piece: str) -> bytes:
        if part.kind == "text":
            return self._within(part, "output_text.delta", delta=piece, logprobs=[])
        if part.kind == "reasoning":
            return self._within(part, "reasoning_summary_text.delta", delta=piece)
        kind, field = _call_fields(part)
        return self._within(part, f"{kind}_{field}.delta", delta=piece)

    def _close(self, part: Part) -> bytes:
        whole = part.whole
        if part.kind == "text":
            done = self._within(part, "output_text.done", text=whole, logprobs=[])
            done += self._within(part, "content_part.done", part=_output_text(whole))
        elif part.kind == "reasoning":
            done = self._within(part, "reasoning_summary_text.done", text=whole)
            done += self._within(part, "reasoning_summary_part.done", part=_summary_text(whole))
        else:
            kind, field = _call_fields(part)
            done = self._within(part, f"{kind}_{field}.done", **{field: whole})
        item = self._item(part, done=True)
        return done + self._event("output_item.done", output_index=part.index, item=item)

    def _finish(self) -> bytes:
        return self._event(self._status, response=self.whole())

    @property
    def _status(self) -> str:
        return "incomplete" if self.at_limit else "completed"

    def _event(self, name: str, /, **fields: object) -> bytes:
        sequence_number = next(self._sequence)
        return event({"type": f"response.{name}", "sequence_number": sequence_number, **fields})

    def _within(self, owner: Part, name: str, /, **fields: object) -> bytes:
        """An event about the inside of an item."""
        if owner.kind != "call":
            fields["content_index" if owner.kind == "text" else "summary_index"] = 0
        return self._event(name, item_id=self._item_id(owner), output_index=owner.index, **fields)

    def _response(self, status: str) -> Json:
        return {
            "id": f"resp_{self.tag}",
            "object": "response",
            "created_at": self.created,
            "status": status,
            "error": None,
            "incomplete_details": _AT_LIMIT if status == "incomplete" else None,
            "model": self.model,
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": None,
        }

    def _item_id(self, part: Part) -> str:
        if part.kind == "call":
            prefix = "ctc" if part.call.custom else "fc"
        else:
            prefix = "msg" if part.kind == "text" else "rs"
        return f"{prefix}_{self.tag}_{part.index}"

    def _item(self, part: Part, *, done: bool) -> Json:
        item: Json = {"id": self._item_id(part)}
        if part.kind == "reasoning":
            item |= {"type": "reasoning", "summary": [_summary_text(part.whole)] if done else []}
            return (item | {"encrypted_content": f"sealed_{self.tag}"}) if done else item
        item["status"] = "completed" if done else "in_progress"
        if part.kind == "text":
            content = [_output_text(part.whole)] if done else []
            return item | {"type": "message", "role": "assistant", "content": content}
        kind, field = _call_fields(part)
        return item | {
            "type": kind,
            "call_id": self._call_id(part),
            "name": part.call.name,
            field: part.whole if done else "",
        }


def _call_fields(part: Part) -> tuple[str, str]:
    return ("custom_tool_call", "input") if part.call.custom else ("function_call", "arguments")


def _output_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _summary_text(text: str) -> Json:
    return {"type": "summary_text", "text": text}
