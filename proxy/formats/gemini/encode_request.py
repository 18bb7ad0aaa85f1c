"""The neutral prompt to a Gemini body."""

import mimetypes

from msgspec import Raw

from proxy.core.prompt import Content, HistoryCall, Media, Message, Thought, Tool
from proxy.formats.base import Json, count, string
from proxy.formats.conversion import schemas
from proxy.formats.conversion.adapter import NUDGE, PromptAdapter, object_arguments, reminder
from proxy.formats.conversion.editing import given, with_params
from proxy.formats.conversion.media import base64_of, media_type

_MODES = {"none": "NONE", "required": "ANY"}
_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192}
_HIGH_BUDGET = 24576
_NUDGE = {"role": "user", "parts": [{"text": NUDGE}]}


def encode(adapter: PromptAdapter, stream: bool, params: Json) -> Json:
    prompt, settings = adapter.prompt, adapter.settings()
    output, system = prompt.output, "\n\n".join(prompt.system)
    config = {
        "maxOutputTokens": adapter.limit(),
        "temperature": settings.get("temperature"),
        "topP": settings.get("top_p"),
        "stopSequences": prompt.stops if prompt.stops and adapter.takes_stops else None,
        "responseMimeType": "application/json" if output else None,
        "responseJsonSchema": output.schema if output else None,
        "thinkingConfig": _thinking(adapter) or None,
    }
    body: Json = {
        "systemInstruction": {"parts": [{"text": system}]} if system.strip() else None,
        "contents": _contents(adapter),
        "generationConfig": given(config) or None,
    }
    if prompt.tools:
        declared = [_declaration(name, tool) for name, tool in adapter.tools()]
        body |= {"tools": [{"functionDeclarations": declared}], "toolConfig": _choice(adapter)}
        if not prompt.parallel_calls:
            adapter.dropped.add("parallel_tool_calls")
    return given(with_params(body, params, "generationConfig"))


def _contents(adapter: PromptAdapter) -> list[Json]:
    contents: list[Json] = []

    def add(role: str, parts: list[Json]) -> None:
        """A turn of results holds nothing else."""
        last = contents[-1] if contents else {}
        if last.get("role") == role and "functionResponse" not in last["parts"][0]:
            last["parts"] += parts
        elif parts:
            contents.append({"role": role, "parts": parts})

    for message in adapter.prompt.messages:
        if message.role == "assistant":
            said, results, attached = _model(adapter, message)
            add("model", said)
            add("user", results)
            add("user", attached)
        else:
            content = message.content if message.role == "user" else [reminder(message.text)]
            add("user", [*map(_part, content)])
    if not contents or contents[0]["role"] != "user":
        contents.insert(0, _NUDGE)
    return contents if contents[-1]["role"] == "user" else [*contents, _NUDGE]


def _model(adapter: PromptAdapter, message: Message) -> tuple[list[Json], list[Json], list[Json]]:
    """Its parts, its calls' results, and the images and files among those."""
    said: list[Json] = []
    results: list[Json] = []
    attached: list[Json] = []
    for part in message.parts:
        if isinstance(part, str):
            said.append({"text": part})
        elif isinstance(part, HistoryCall):
            names = {
                "id": adapter.ids.fit(part.id),
                "name": adapter.names.of(part.namespace, part.name),
            }
            said.append({"functionCall": {**names, "args": object_arguments(part)}})
            if not isinstance(part.result, Raw):
                attached += [_part(each) for each in part.result if isinstance(each, Media)]
            response = {"error" if part.failed else "output": _text(part.result)}
            results.append({"functionResponse": {**names, "response": response}})

    calls = [each for each in said if "functionCall" in each]
    texts = [each for each in said if "text" in each]
    for thought in (part for part in message.parts if isinstance(part, Thought)):
        state = adapter.state(thought) or {}
        bearers = calls[count(state["call"]) :] if "call" in state else texts[-1:]
        if bearers and (signature := string(state.get("signature"))):
            bearers[0]["thoughtSignature"] = signature
    if calls and adapter.profile.signature_filler:
        calls[0].setdefault("thoughtSignature", adapter.profile.signature_filler)
    return said, results, attached


def _text(result: list[Content] | Raw) -> str | Raw:
    if isinstance(result, Raw):
        return result
    return "\n\n".join(each for each in result if isinstance(each, str))


def _part(content: Content) -> Json:
    if isinstance(content, str):
        return {"text": content}
    if label := media_type(content):
        return {"inlineData": {"mimeType": label, "data": base64_of(content)}}
    usual = "image/jpeg" if content.kind == "image" else "application/pdf"
    label = mimetypes.guess_type(content.url.partition("?")[0].rpartition("/")[2])[0] or usual
    return {"fileData": {"mimeType": label, "fileUri": content.url}}


def _declaration(name: str, tool: Tool) -> Json:
    schema = schemas.flattened(schemas.for_tool(tool.schema))
    return given({"name": name, "description": tool.description, "parametersJsonSchema": schema})


def _choice(adapter: PromptAdapter) -> Json | None:
    if isinstance(asked := adapter.prompt.tool_choice, Tool):
        name = adapter.names.of(asked.namespace, asked.name)
        return {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [name]}}
    return None if asked == "auto" else {"functionCallingConfig": {"mode": _MODES[asked]}}


def _thinking(adapter: PromptAdapter) -> Json:
    effort, profile = adapter.effort(), adapter.profile
    shown = adapter.prompt.show_reasoning and profile.efforts and effort != "none"
    config: Json = {"includeThoughts": True} if shown else {}
    if effort and profile.thinking_budgets:
        config["thinkingBudget"] = _BUDGETS.get(effort, _HIGH_BUDGET)
    elif effort:
        config["thinkingLevel"] = effort.upper()
    return config
