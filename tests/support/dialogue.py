"""Tools and tool-using histories in each format, as its clients write them."""

import json

from tests.support.formats import CHAT, MESSAGES, RESPONSES

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def tool(api, name="weather", schema=SCHEMA):
    if api is MESSAGES:
        return {"name": name, "description": "Looks it up.", "input_schema": schema}
    function = {"name": name, "description": "Looks it up.", "parameters": schema}
    return {"type": "function", **({"function": function} if api is CHAT else function)}


def user(text):
    return {"role": "user", "content": text}


def assistant(api, text, calls=()):
    """The items of one turn. A call is its id, its name and its arguments."""
    if api is MESSAGES:
        blocks = [{"type": "text", "text": text}] if text else []
        blocks += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
        return [{"role": "assistant", "content": blocks}]
    functions = [(i, {"name": n, "arguments": json.dumps(a)}) for i, n, a in calls]
    if api is RESPONSES:
        said = [{"role": "assistant", "content": text}] if text else []
        return said + [{"type": "function_call", "call_id": i, **each} for i, each in functions]
    listed = [{"id": i, "type": "function", "function": each} for i, each in functions]
    return [
        {"role": "assistant", "content": text or None} | ({"tool_calls": listed} if calls else {})
    ]


def results(api, pairs):
    """The items that answer calls. A pair is a call's id and its result."""
    if api is CHAT:
        return [{"role": "tool", "tool_call_id": i, "content": text} for i, text in pairs]
    if api is RESPONSES:
        return [{"type": "function_call_output", "call_id": i, "output": text} for i, text in pairs]
    blocks = [{"type": "tool_result", "tool_use_id": i, "content": text} for i, text in pairs]
    return [user(blocks)] if blocks else []


def echoed(api, said):
    """An answer as a client puts it into its history, less what the SDK's helpers added."""
    added = {"parsed", "parsed_arguments", "parsed_output"}

    def plain(value):
        if isinstance(value, list):
            return [plain(each) for each in value]
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items() if key not in added}
        return value

    final = plain(said.final.model_dump(exclude_none=True, by_alias=True, warnings=False))
    if api is MESSAGES:
        return [{"role": "assistant", "content": final["content"]}]
    return final["output"] if api is RESPONSES else [final["choices"][0]["message"]]


def reasoning(api, said):
    if api is CHAT:
        return said.final.choices[0].message.reasoning_content
    if api is MESSAGES:
        return "".join(block.thinking for block in said.final.content if block.type == "thinking")
    items = (item for item in said.final.output if item.type == "reasoning")
    return "".join(part.text for item in items for part in item.summary)


def tokens(api, said):
    """Input and output, as the format counts them."""
    usage = said.final.usage
    if api is CHAT:
        return usage.prompt_tokens, usage.completion_tokens
    return usage.input_tokens, usage.output_tokens
