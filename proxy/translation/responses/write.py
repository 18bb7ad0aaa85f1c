"""The neutral prompt to a responses body."""

from msgspec import Raw

from proxy.dialects.base import Json
from proxy.model.prompt import Call, Content, Message, Thought, Tool
from proxy.translation.fitting import Fitting, flagged_result, text_only
from proxy.translation.reading import given


def write(fit: Fitting, stream: bool, params: Json) -> Json:
    prompt, reasons = fit.prompt, bool(fit.quirks.efforts)
    summary = "auto" if prompt.show_reasoning and reasons else None
    system = "\n\n".join(prompt.system) or None
    items = [item for message in prompt.messages for item in _items(fit, message)]
    json_mode = prompt.output and prompt.output.schema is None
    # The input may not be empty, and only there does JSON mode look for the word "JSON".
    if system and (json_mode or not items):
        items.insert(0, {"type": "message", "role": "developer", "content": system})
        system = None
    body: Json = {
        "instructions": system,
        "input": items,
        fit.quirks.output_limit: fit.limit(),
        "reasoning": given({"effort": fit.effort(), "summary": summary}) or None,
        # The client could never refer to a stored response, so its reasoning travels with it.
        "store": False,
        "include": ["reasoning.encrypted_content"] if reasons else None,
        "stream": stream or None,
        **prompt.knobs,
    }
    if prompt.tools:
        # Here, unlike in chat, a tool that does not say is taken for strict.
        body["tools"] = [
            {"type": "function", "strict": False, **fit.function(name, tool)}
            for name, tool in fit.names.offered.items()
        ]
        choice = prompt.tool_choice
        body["tool_choice"] = (
            {"type": "function", "name": fit.names.of(choice.namespace, choice.name)}
            if isinstance(choice, Tool)
            else choice
        )
        body["parallel_tool_calls"] = prompt.parallel_calls
    if json_mode:
        body["text"] = {"format": {"type": "json_object"}}
    elif prompt.output:
        body["text"] = {"format": {"type": "json_schema", **fit.json_schema(prompt.output)}}
    return given(fit.without_refused(body) | params)


def _items(fit: Fitting, message: Message) -> list[Json]:
    if message.role != "assistant":
        role = "user" if message.role == "user" else "developer"
        return [{"type": "message", "role": role, "content": _content(fit, message.content)}]
    said: list[Json] = []
    results: list[Json] = []
    for part in message.parts:
        if isinstance(part, str):
            said.append({"type": "message", "role": "assistant", "content": part})
        elif isinstance(part, Call):
            call_id, name = fit.ids.fit(part.id), fit.names.of(part.namespace, part.name)
            call = {"call_id": call_id, "name": name, "arguments": part.arguments}
            said.append({"type": "function_call", **call})
            output = _output(fit, part)
            results.append({"type": "function_call_output", "call_id": call_id, "output": output})
        elif isinstance(part, Thought) and (item := fit.state(part)):
            said.append({**item, "type": "reasoning"})
    while said and said[-1]["type"] == "reasoning":  # It is refused with nothing after it.
        said.pop()
    return said + results


def _output(fit: Fitting, call: Call) -> Raw | str | list[Json]:
    result = call.result
    return result if isinstance(result, Raw) else _content(fit, flagged_result(call, result))


def _content(fit: Fitting, content: list[Content]) -> str | list[Json]:
    text = text_only(content)
    return [_part(fit, part) for part in content] if text is None else text


def _part(fit: Fitting, part: Content) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    fit.admit(part)
    if part.kind == "image":
        return {"type": "input_image", "image_url": part.url, "detail": part.detail or "auto"}
    if part.url.startswith("data:"):
        name = part.name or "document.pdf"
        return {"type": "input_file", "filename": name, "file_data": part.url}
    return {"type": "input_file", "file_url": part.url}
