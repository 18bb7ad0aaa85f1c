"""Answers that the simulator's own steps cannot give, in each target's format."""

from proxy.simulator import Raw, Status
from tests.support.formats import DONE, chunk, event

USAGE = {"input_tokens": 5, "output_tokens": 7}


def chat(stream, *deltas, usage=None):
    usage = usage or {"prompt_tokens": 5, "completion_tokens": 7}
    if stream:
        last = event({"id": "c", "choices": [], "usage": usage})
        return Raw([*map(chunk, deltas), chunk(finish="stop"), last, DONE])
    message = {"role": "assistant"}
    for delta in deltas:
        message |= {key: message[key] + it if key in message else it for key, it in delta.items()}
    return Status(200, {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})


def message(*parts):
    """A responses item. A string is a part of text."""
    content = [{"type": "output_text", "text": it} if isinstance(it, str) else it for it in parts]
    return {"type": "message", "role": "assistant", "content": content}


def responses(stream, *items, usage=USAGE):
    output = [{"id": f"item_{at}", **item} for at, item in enumerate(items)]
    response = {"id": "r", "status": "completed", "output": output, "usage": usage}
    if not stream:
        return Status(200, response)
    events = [{"type": "response.created", "response": {"id": "r", "output": []}}]
    for at, item in enumerate(output):
        place = {"output_index": at}
        announced = {"id": item["id"], "type": item["type"]}
        events.append({"type": "response.output_item.added", **place, "item": announced})
        for part in item.get("content", ()):
            name, words = f"response.{part['type']}.delta", part.get("text") or part.get("refusal")
            events += [{"type": name, **place, "delta": it} for it in _halves(words or "")]
        events.append({"type": "response.output_item.done", **place, "item": item})
    return Raw([*map(event, events), event({"type": "response.completed", "response": response})])


def messages(stream, *blocks, usage=USAGE, **ending):
    content = [{"type": "text", "text": it} if isinstance(it, str) else it for it in blocks]
    ending = {"stop_reason": "end_turn", **ending}
    if not stream:
        return Status(200, {"type": "message", "content": content, "usage": usage, **ending})
    events = [{"type": "message_start", "message": {"id": "m", "content": [], "usage": {}}}]
    for index, block in enumerate(content):
        empty = {key: type(block[key])() for key in ("text", "citations") if key in block}
        deltas = [{"type": "citations_delta", "citation": it} for it in block.get("citations", ())]
        deltas += [{"type": "text_delta", "text": it} for it in _halves(block.get("text", ""))]
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            *({"type": "content_block_delta", "index": index, "delta": it} for it in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return Raw(list(map(event, events)))


def _halves(text):
    return filter(None, (text[: len(text) // 2], text[len(text) // 2 :]))
