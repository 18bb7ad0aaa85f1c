"""The neutral prompt to a Converse body."""

from itertools import count

from msgspec import Raw

from proxy.core.prompt import Content, HistoryCall, Media, Message, Thought, Tool
from proxy.formats import json
from proxy.formats.base import Json
from proxy.formats.conversion import schemas
from proxy.formats.conversion.adapter import (
    NUDGE,
    PromptAdapter,
    flagged_result,
    object_arguments,
    reminder,
)
from proxy.formats.conversion.editing import given, with_params
from proxy.formats.conversion.media import base64_of, media_type
from proxy.formats.conversion.unfit import UnfitError, quoted

_OFFICE = "application/vnd.openxmlformats-officedocument"
_DOCUMENTS = {
    "application/pdf": "pdf",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    f"{_OFFICE}.wordprocessingml.document": "docx",
    f"{_OFFICE}.spreadsheetml.sheet": "xlsx",
}
_NUDGE = {"role": "user", "content": [{"text": NUDGE}]}


def encode(adapter: PromptAdapter, stream: bool, params: Json) -> Json:
    prompt, settings = adapter.prompt, adapter.settings()
    schema, in_words = adapter.closed_output()
    text_format = None if schema is None else _text_format(schema)
    temperature = settings.get("temperature")
    config = {
        "maxTokens": adapter.limit(),
        "temperature": min(temperature, 1) if isinstance(temperature, int | float) else None,
        "topP": settings.get("top_p"),
    }
    body: Json = {
        "system": [{"text": it} for it in (*prompt.system, in_words) if it.strip()] or None,
        "messages": _Messages(adapter).written(),
        "inferenceConfig": given(config) or None,
        "outputConfig": given({"textFormat": text_format, "effort": adapter.effort()}) or None,
    }
    if prompt.tools:
        tools = [_tool(name, tool) for name, tool in adapter.tools()]
        body["toolConfig"] = given({"tools": tools, "toolChoice": _choice(adapter)})
        if not prompt.parallel_calls:
            adapter.dropped.add("parallel_tool_calls")
    return given(with_params(body, params, "inferenceConfig"))


class _Messages:
    def __init__(self, adapter: PromptAdapter) -> None:
        self._adapter = adapter
        self._out: list[Json] = []
        self._documents = count(1)

    def written(self) -> list[Json]:
        """The roles alternate, and the user's is first and last."""
        for message in self._adapter.prompt.messages:
            if message.role == "assistant":
                self._assistant(message)
            else:
                is_users = message.role == "user"
                self._add(
                    "user", self._blocks(message.content if is_users else [reminder(message.text)])
                )
        out = self._out if self._out and self._out[0]["role"] == "user" else [_NUDGE, *self._out]
        return out if out[-1]["role"] == "user" else [*out, _NUDGE]

    def _add(self, role: str, blocks: list[Json]) -> None:
        if self._out and self._out[-1]["role"] == role:
            self._out[-1]["content"] += blocks
        elif blocks:
            self._out.append({"role": role, "content": blocks})

    def _assistant(self, message: Message) -> None:
        said: list[Json] = []
        results: list[Json] = []
        for part in message.parts:
            if isinstance(part, HistoryCall):
                self._call(part, said, results)
            elif not isinstance(part, Thought):
                said += self._blocks([part])
            elif state := self._adapter.state(part):
                said.append({"reasoningContent": state})
        while said and "reasoningContent" in said[-1]:
            said.pop()
        self._add("assistant", said)
        self._add("user", results)

    def _call(self, call: HistoryCall, said: list[Json], results: list[Json]) -> None:
        adapter, result = self._adapter, call.result
        name = adapter.names.of(call.namespace, call.name)
        # Only some models take a result's `status`, or anything but text inside one.
        content = [json.loads(result)] if isinstance(result, Raw) else flagged_result(call, result)
        text = self._blocks([it for it in content if isinstance(it, str)]) or [{"text": "(empty)"}]
        media = self._blocks([it for it in content if isinstance(it, Media)])
        if not adapter.prompt.tools:  # Tool blocks are refused where no tool is offered.
            said.append({"text": f"[I called {name} with {call.arguments}]"})
            results += [{"text": f"[The result of {name}:]"}, *text, *media]
            return
        call_id = adapter.ids.fit(call.id)
        said.append(
            {"toolUse": {"toolUseId": call_id, "name": name, "input": object_arguments(call)}}
        )
        answered = sum("toolResult" in each for each in results)
        results.insert(answered, {"toolResult": {"toolUseId": call_id, "content": text}})
        results += [{"text": f"[From {name}:]"}, *media] if media else []

    def _blocks(self, content: list[Content]) -> list[Json]:
        """Blank text is refused."""
        kept = (part for part in content if not isinstance(part, str) or part.strip())
        return [{"text": part} if isinstance(part, str) else self._media(part) for part in kept]

    def _media(self, media: Media) -> Json:
        if (label := media_type(media)) is None:
            raise UnfitError(f"the converse format takes no {media.kind} by its URL")
        source = {"bytes": base64_of(media)}
        if media.kind == "image":
            return {"image": {"format": label.removeprefix("image/"), "source": source}}
        if label not in _DOCUMENTS:
            raise UnfitError(f"it takes no document of the type {quoted(label)}")
        # Names must be unique, and of few characters.
        name = f"Document {next(self._documents)}"
        return {"document": {"format": _DOCUMENTS[label], "name": name, "source": source}}


def _tool(name: str, tool: Tool) -> Json:
    schema = {"json": schemas.flattened(schemas.for_tool(tool.schema))}
    spec = {"name": name, "description": tool.description or None, "inputSchema": schema}
    return {"toolSpec": given(spec)}


def _choice(adapter: PromptAdapter) -> Json | None:
    if isinstance(asked := adapter.prompt.tool_choice, Tool):
        return {"tool": {"name": adapter.names.of(asked.namespace, asked.name)}}
    return {"any": {}} if asked == "required" else None


def _text_format(schema: Json) -> Json:
    named = {"name": "answer", "schema": json.dumps(schema).decode()}
    return {"type": "json_schema", "structure": {"jsonSchema": named}}
