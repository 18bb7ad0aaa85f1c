"""A whole format in one folder. A conversation is a list of `lines`, and so is an answer.

A line is `{"says": TEXT}`, `{"runs": TOOL, "with": JSON, "id": ID}`, `{"result": TEXT, "id": ID}`
or, to end an answer, `{"stop": REASON, "tokens": [IN, OUT]}`. A stream has one in each event.
"""

from proxy.core.prompt import HistoryCall, Prompt, Tool
from proxy.core.request import PROBE_TEXT, Conversation, Endpoint
from proxy.core.stream import End, Finish, Frame, PartDelta, PartEnd, PartKind, PartStart, Runnable
from proxy.core.usage import Usage
from proxy.formats import json, sse
from proxy.formats.base import Results
from proxy.formats.calls import SeenCall
from proxy.formats.conversion.answer import Stop
from proxy.formats.conversion.decoding import HistoryBuilder
from proxy.formats.format import Format


def decode_request(request):
    body, history = json.loads(request.body), HistoryBuilder()
    for line in body["lines"]:
        if "runs" in line:
            history.call(HistoryCall(line["id"], line["runs"], line["with"]))
        elif "result" in line:
            history.answer(line["id"], [line["result"]])
        else:
            history.say(line["who"], [line["says"]])
    return Prompt(
        messages=history.messages(),
        system=history.system,
        tools=[Tool(name, schema=schema) for name, schema in body.get("tools", {}).items()],
        limit=body.get("most"),
    )


def encode_request(adapter, stream, params):
    lines = [{"who": "system", "says": text} for text in adapter.prompt.system]
    for message in adapter.prompt.messages:
        for part in message.parts:
            if isinstance(part, HistoryCall):
                result = part.result if isinstance(part.result, list) else [json.loads(part.result)]
                lines.append({"runs": part.name, "with": part.arguments, "id": part.id})
                lines.append({"result": "".join(result), "id": part.id})
            else:
                lines.append({"who": message.role, "says": part})
    tools = {name: tool.schema for name, tool in adapter.tools()}
    return {"lines": lines, "tools": tools, "most": adapter.limit(), "stream": stream, **params}


def conversation(request):
    lines = json.field(request.fields, "lines")
    first = next(line for line in lines if line.get("who") == "user")
    return Conversation("", first["says"], answered=first is not lines[-1])


def supply(lines, position, calls, text):
    lines[position + 1 : position + 1] = [json.raw({"result": text, "id": it}) for it in calls]


class Decoder:
    def __init__(self, request=None, with_state=False):
        self.calls = 0

    def decode(self, line):
        if "says" in line:
            return [PartDelta(0, PartKind.TEXT, line["says"])]
        if "runs" not in line:
            return [Usage(*line["tokens"]), Finish(line["stop"]), End()]
        self.calls = index = self.calls + 1
        start = PartStart(index, PartKind.TOOL_CALL, line["id"], line["runs"])
        return [start, PartDelta(index, start.kind, line["with"]), Runnable(), PartEnd(index)]

    def piece(self, line):
        return None

    def conclude(self, trusted):
        return []


def decode_answer(body, with_state):
    decoder = Decoder()
    return [event for line in body["lines"] for event in decoder.decode(line)]


class ResponseEncoder:
    takes_broken_arguments = takes_blank_text = True
    repeats_text = False

    def __init__(self, meta):
        pass

    def start(self, usage):
        return []

    def open(self, part):
        return []

    def piece(self, part, text):
        return {"says": text if part.kind is PartKind.TEXT else ""}

    def close(self, part):
        call = {"runs": part.tool.name, "with": part.text, "id": part.call_id}
        return [call] if part.kind is PartKind.TOOL_CALL else []

    def finish(self, parts, ending):
        stop = "length" if ending.stop is Stop.LIMIT else "stop"
        return [{"stop": stop, "tokens": [ending.usage.prompt, ending.usage.output]}]

    def whole(self, parts, ending):
        lines = [line for it in parts for line in (self.piece(it, it.text), *self.close(it))]
        return {"lines": lines + self.finish(parts, ending)}


class Calls:
    def scan(self, payload):
        lines = (line for line in payload.get("lines", [payload]) if "runs" in line)
        return [SeenCall(it["id"], it["runs"], pieces=[it["with"]], complete=True) for it in lines]

    def rewrite(self, frame, calls, denials):
        if not (texts := {call.id: denials[call] for call in calls if call in denials}):
            return [frame]
        lines = frame.payload.get("lines", [frame.payload])
        lines = [{"says": texts[it["id"]]} if it.get("id") in texts else it for it in lines]
        if "lines" in frame.payload:
            return [Frame(b"", frame.events, {"lines": lines})]
        return [Frame(sse.unnamed(it), Decoder().decode(it), it) for it in lines]


def error_body(error):
    return {"error": {"message": error.message, "code": error.code}, "toy": True}


class Encoder:
    def __init__(self, request, request_id):
        pass

    def forward(self, frame):
        return frame.raw

    def heartbeat(self):
        return b""

    def error(self, error):
        return sse.unnamed(error_body(error))


FORMAT = Format(
    name="toy",
    endpoint=Endpoint(
        "toy", "toy", generates=True, probes=({"lines": [{"who": "user", "says": PROBE_TEXT}]},)
    ),
    auth_header="x-toy-key",
    error_body=error_body,
    is_error_body=lambda body: "toy" in body,
    decode_request=decode_request,
    encode_request=encode_request,
    conversation=conversation,
    results=Results(
        "lines",
        calls_in=lambda line: [line["id"]] if "runs" in line else [],
        answers_in=lambda line: [line["id"]] if "result" in line else [],
        supply=supply,
    ),
    output_limits=("most",),
    decode_response=Decoder,
    decode_answer=decode_answer,
    encode_response=ResponseEncoder,
    event=sse.unnamed,
    encoder=Encoder,
    calls=Calls,
)
