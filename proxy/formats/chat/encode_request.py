"""The neutral prompt to a chat body."""

from msgspec import Raw, Struct

from proxy.core.prompt import Content, HistoryCall, Media, Message, Thought, Tool
from proxy.formats.base import Json, count, objects
from proxy.formats.chat.state import REASONING_FIELDS, fill_in
from proxy.formats.conversion.adapter import (
    NUDGE,
    PromptAdapter,
    flagged_result,
    object_arguments,
    reminder,
    text_only,
)
from proxy.formats.conversion.draft import Draft
from proxy.formats.conversion.editing import given

_ATTACHED = "[The tool's images or files follow in the next message.]"


# A history is mostly these, and structs are much cheaper than dicts.
class _Function(Struct, gc=False):
    name: str
    arguments: str


class _Result(Struct, tag_field="role", tag="tool", omit_defaults=True, gc=False):
    tool_call_id: str
    content: str | Raw
    name: str | None = None


def encode(adapter: PromptAdapter, stream: bool, params: Json) -> Json:
    prompt = adapter.prompt
    body: Json = {
        "messages": _Messages(adapter).written(),
        adapter.profile.output_limit: adapter.limit(),
        "reasoning_effort": adapter.effort(),
        "thinking": {"type": "disabled"} if adapter.switches_thinking_off else None,
        **adapter.settings(),
    }
    if prompt.tools:
        body["tools"] = [
            {"type": "function", "function": adapter.function(name, tool)}
            for name, tool in adapter.tools()
        ]
        if isinstance(choice := prompt.tool_choice, Tool):
            name = adapter.names.of(choice.namespace, choice.name)
            body["tool_choice"] = {"type": "function", "function": {"name": name}}
        elif choice != "auto":
            body["tool_choice"] = choice
        if not prompt.parallel_calls:
            body["parallel_tool_calls"] = False
    if prompt.output and prompt.output.schema is None:
        body["response_format"] = {"type": "json_object"}
    elif prompt.output:
        schema = adapter.json_schema(prompt.output)
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if prompt.stops and adapter.takes_stops:
        body["stop"] = prompt.stops
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return given(adapter.without_refused(body) | params)


class _Messages:
    def __init__(self, adapter: PromptAdapter) -> None:
        self._adapter = adapter
        self._out: list[Json | _Result] = []
        self._user: list[Content] = []
        """Gathered into one message, since chat templates want the roles to alternate."""

    def written(self) -> list[Json | _Result]:
        prompt = self._adapter.prompt
        if prompt.system:
            self._out.append({"role": "system", "content": "\n\n".join(prompt.system)})
        for message in prompt.messages:
            if message.role == "assistant":
                self._assistant(message)
            elif message.role == "user":
                self._user += message.content
            elif self._adapter.profile.late_system:
                self._end_user()
                self._out.append({"role": "system", "content": message.text})
            else:
                self._user.append(reminder(message.text))
        self._end_user()
        last = self._out[-1] if self._out else {}
        if (
            self._adapter.profile.user_last
            and isinstance(last, dict)
            and last.get("role") != "user"
        ):
            self._out.append({"role": "user", "content": NUDGE})
        return self._out

    def _end_user(self) -> None:
        if not self._user:
            return
        bridge = self._adapter.profile.after_results
        if bridge and self._out and isinstance(self._out[-1], _Result):
            self._out.append({"role": "assistant", "content": bridge})
        content = text_only(self._user) or [self._part(part) for part in self._user]
        self._out.append({"role": "user", "content": content})
        self._user = []

    def _assistant(self, message: Message) -> None:
        adapter = self._adapter
        texts: list[str] = []
        calls: list[Json] = []
        results: list[_Result] = []
        thoughts: list[Thought] = []
        attached: list[Content] = []
        for part in message.parts:
            if isinstance(part, str):
                texts.append(part)
            elif isinstance(part, HistoryCall):
                call_id, name = (
                    adapter.ids.fit(part.id),
                    adapter.names.of(part.namespace, part.name),
                )
                function = _Function(name, part.arguments)
                if adapter.profile.parses_arguments:
                    function.arguments = bytes(object_arguments(part)).decode()
                calls.append({"id": call_id, "type": "function", "function": function})
                results.append(_Result(call_id, _result(part, attached)))
                if adapter.profile.named_results:
                    results[-1].name = name
            elif isinstance(part, Thought):
                thoughts.append(part)

        said: Json = {"role": "assistant", "content": "\n\n".join(texts) or None}
        if thoughts:
            said |= _reasoning(adapter, thoughts, calls)
        if calls:
            said["tool_calls"] = calls
            fill_in(said, adapter.profile)
        elif not texts:
            return
        self._end_user()
        self._out.append(said)
        self._out += results
        self._user = attached

    def _part(self, part: Content) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        if part.kind == "image":
            detail = "high" if part.detail == "original" else part.detail
            return {"type": "image_url", "image_url": given({"url": part.url, "detail": detail})}
        if self._adapter.profile.document_part == "document_url":
            link = {"document_url": part.url, "document_name": part.name}
            return {"type": "document_url", **given(link)}
        file = {"filename": part.name or "document.pdf", "file_data": part.url}
        return {"type": "file", "file": file}


def _result(call: HistoryCall, attached: list[Content]) -> str | Raw:
    """A tool message holds only text, so the rest is added to `attached`."""
    if isinstance(call.result, Raw):
        return call.result
    result = flagged_result(call, call.result)
    if (text := text_only(result)) is not None:
        return text
    attached += [part for part in result if isinstance(part, Media)]
    return "\n\n".join([*(part for part in result if isinstance(part, str)), _ATTACHED])


def _reasoning(adapter: PromptAdapter, thoughts: list[Thought], calls: list[Json]) -> Json:
    """The fields in which the target gets its own reasoning back. Signatures go into `calls`."""
    draft = Draft({})
    for thought in thoughts:
        state = adapter.state(thought) or {}
        if (field := state.get("field")) in REASONING_FIELDS:
            draft.extend(field, thought.text)
        if details := objects(state.get("details")):
            draft.fields.setdefault("reasoning_details", []).extend(details)
        if "extra_content" in state and (at := count(state.get("call"))) < len(calls):
            calls[at]["extra_content"] = state["extra_content"]
    return draft.whole()
