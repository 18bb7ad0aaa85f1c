"""What every registered format must do, seen only through its `Format`."""

import pytest
from msgspec.structs import replace

from proxy.core.failure import ProxyError
from proxy.core.prompt import HistoryCall, Message, Prompt, Tool
from proxy.core.stream import End, Finish, Frame, PartDelta, PartEnd, PartKind, PartStart, Runnable
from proxy.core.usage import Usage
from proxy.formats import FORMATS, errors, json, requests
from proxy.formats.base import MalformedError
from proxy.formats.conversion.adapter import PromptAdapter
from proxy.formats.conversion.answer import ResponseMeta, Stop, stop_for
from proxy.formats.replies import read_whole
from proxy.formats.streams import StreamReader
from proxy.providers.presets import profile_of
from proxy.translation.translator import Translation
from tests.formats import toy

WORDS = 'Line one\n\ndata: "é" 🙂'
ARGUMENTS = '{"path":"a b"}'
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
PROMPT = Prompt(
    system=["Be brief."],
    messages=[
        Message("user", [WORDS]),
        Message("assistant", [HistoryCall("call_0", "read", ARGUMENTS, result=["Its text."])]),
    ],
    tools=[Tool("read", schema=SCHEMA)],
    limit=100,
)
TEXT = [PartStart(0, PartKind.TEXT), *(PartDelta(0, PartKind.TEXT, it) for it in WORDS), PartEnd(0)]
CALL = [
    PartStart(1, PartKind.TOOL_CALL, "call_1", "read"),
    *(PartDelta(1, PartKind.TOOL_CALL, it) for it in ARGUMENTS),
    PartEnd(1),
]
USED = Usage(11, 7)


@pytest.fixture(params=[*(name for name, it in FORMATS.items() if it.is_served), toy.FORMAT.name])
def wire(request, with_toy):
    return FORMATS[request.param]


def adapter_for(wire, prompt=PROMPT):
    return PromptAdapter(prompt, profile_of(None, wire.name), None, None)


def request_in(wire, stream=True, prompt=PROMPT):
    body = wire.encode_request(adapter_for(wire, prompt), stream, {})
    return requests.parse(wire.endpoint, json.dumps(body), (), "m", stream)


def reader_for(wire):
    return StreamReader(request_in(wire), event_limit=2**20, trust_end_marker=False)


def encoded(wire, stream, parts, reason="stop"):
    """The bytes of an answer, as the format gives them to a client."""
    meta = ResponseMeta(request := request_in(wire, stream), "id", 1, "m")
    translation = Translation(meta, adapter_for(wire).response_options(), "owner", set())
    events = [*parts, USED, Finish(reason), End()]
    if not stream:
        return translation.whole(b"", events)[0]
    source = reader_for(wire)
    source.over = source.finished = True
    frames = translation.stage()([Frame(b"", events)], source)
    return b"".join(map(wire.encoder(request, "id").forward, frames))


def frames_of(wire, stream, data):
    if not stream:
        return [Frame(data, read_whole(wire.endpoint, data), json.loads(data))]
    reader = reader_for(wire)
    frames = [it for byte in data if not reader.over for it in reader.feed(bytes([byte]))]
    frames += [] if reader.over else reader.feed(b"")
    assert reader.is_whole
    return frames


def of_type(frames, kind):
    return [event for frame in frames for event in frame.events if type(event) is kind]


def joined(frames, kind):
    return "".join(each.text for each in of_type(frames, PartDelta) if each.kind is kind)


def test_a_prompt_comes_back_from_its_request(wire, stream):
    request = request_in(wire, stream)
    prompt = wire.decode_request(request)
    assert (request.stream, prompt.system, prompt.limit) == (stream, PROMPT.system, 100)
    assert prompt.messages == PROMPT.messages
    assert [(tool.name, tool.schema) for tool in prompt.tools] == [("read", SCHEMA)]
    assert 100 in [json.nested_field(request.fields, name) for name in wire.output_limits]


def test_its_probes_are_requests(wire):
    assert wire.endpoint.probes
    for probe in wire.endpoint.probes:
        request = requests.parse(wire.endpoint, json.dumps(probe), (), "m")
        assert [each.role for each in wire.decode_request(request).messages] == ["user"]


def test_a_conversation_is_known_again_as_it_grows(wire):
    first = wire.conversation(
        request_in(wire, prompt=replace(PROMPT, messages=PROMPT.messages[:1]))
    )
    later = wire.conversation(request_in(wire))
    assert (first.first_message, first.answered) == (WORDS, False)
    assert (later.system, later.first_message, later.answered) == (first.system, WORDS, True)


def test_a_missing_result_can_be_supplied(wire):
    request, results = request_in(wire), wire.results
    items = json.split_array(request.fields[results.history])
    assert "call_0" in results.answers_in(json.loads(items.pop()))
    assert "call_0" in results.calls_in(json.loads(items[-1]))
    results.supply(items, len(items) - 1, ["call_0"], "It was cut off.")
    body = json.join_object({**request.fields, results.history: json.raw(items)})
    [call] = wire.decode_request(requests.parse(wire.endpoint, body, (), "m")).messages[-1].parts
    assert call.result == ["It was cut off."]


def test_an_answer_comes_back_from_its_bytes(wire, stream):
    frames = frames_of(wire, stream, encoded(wire, stream, TEXT + CALL))
    assert joined(frames, PartKind.TEXT) == WORDS
    assert joined(frames, PartKind.TOOL_CALL) == ARGUMENTS
    [call] = [it for it in of_type(frames, PartStart) if it.kind is PartKind.TOOL_CALL]
    assert (call.call_id, call.name) == ("call_1", "read")
    assert of_type(frames, Runnable)
    assert of_type(frames, Usage)[-1] == USED


@pytest.mark.parametrize(("reason", "stop"), [("stop", Stop.END), ("length", Stop.LIMIT)])
def test_why_an_answer_ended_comes_back(wire, stream, reason, stop):
    [finish] = of_type(frames_of(wire, stream, encoded(wire, stream, TEXT, reason)), Finish)
    assert stop_for(finish) is stop


def test_a_stream_that_is_cut_before_its_finish_is_not_an_answer(wire):
    frames = frames_of(wire, True, encoded(wire, True, TEXT + CALL))
    finish = next(at for at, frame in enumerate(frames) if of_type([frame], Finish))
    for cut in range(1, finish + 1):
        reader = reader_for(wire)
        reader.feed(b"".join(frame.raw for frame in frames[:cut]))
        reader.feed(b"")
        with pytest.raises(MalformedError):
            reader.error()


def test_text_takes_the_place_of_a_denied_call(wire, stream):
    editor, frames = wire.calls(), frames_of(wire, stream, encoded(wire, stream, CALL))
    scanned = [(frame, editor.scan(frame.payload)) for frame in frames]
    [call] = {call for _, calls in scanned for call in calls}
    assert (call.id, call.name, call.text, call.complete) == ("call_1", "read", ARGUMENTS, True)
    kept = [it for frame, calls in scanned for it in editor.rewrite(frame, calls, {call: "No."})]
    forward = wire.encoder(request_in(wire), "id").forward
    data = b"".join(map(forward, kept)) if stream else json.dumps(kept[-1].payload)
    assert b"a b" not in data
    after = frames_of(wire, stream, data)
    assert (joined(after, PartKind.TEXT), of_type(after, Runnable)) == ("No.", [])


def test_its_errors_read_as_errors(wire):
    error = ProxyError(400, "no_target", "Nobody can.")
    assert wire.is_error_body(body := wire.error_body(error))
    assert errors.from_http(400, json.dumps(body)).message == error.message
    reader = reader_for(wire)
    reader.feed(wire.encoder(request_in(wire), "id").error(error))
    reader.feed(b"")
    assert reader.error().message == error.message


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_can_be_sent_a_prompt_with_a_targets_params(name, stream):
    wire = FORMATS[name]
    body = wire.encode_request(adapter_for(wire), stream, {"extra": 1})
    assert 100 in [json.inside(body, each) for each in wire.output_limits]
    assert body["extra"] == 1
    for said in ("Be brief.", WORDS, "a b", "Its text.", "call_0"):
        assert json.dumps(said)[1:-1] in json.dumps(body)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("body", [b"{}", b"[]", b'{"output": 1, "choices": 1, "candidates": 1}'])
def test_no_format_takes_nonsense_for_an_answer(name, body):
    with pytest.raises(MalformedError):
        read_whole(FORMATS[name].endpoint, body)
