"""Replies that are valid JSON, but of a shape that no vendor documents."""

import json

import pytest

from proxy.core.stream import Frame
from proxy.formats import FORMATS
from proxy.formats.base import MalformedError
from proxy.formats.replies import read_whole
from proxy.formats.streams import StreamReader
from tests.fuzz.variants import parse
from tests.support.formats import CHAT, DONE, MESSAGES, RESPONSES, chunk, event, payloads

CALLS = {
    CHAT: {"choices": [{"message": {"tool_calls": [{"id": "c", "function": {"name": "run"}}]}}]},
    RESPONSES: {"output": [{"type": "function_call", "call_id": "c", "name": "run"}]},
    MESSAGES: {"content": [{"type": "tool_use", "id": "c", "name": "run", "input": {}}]},
}


def request_in(api):
    return parse(api, json.dumps(api.body(stream=True)).encode())


def reader_for(api):
    return StreamReader(request_in(api), event_limit=2**20, trust_end_marker=True)


def test_a_trusted_end_marker_does_not_finish_what_makes_no_sense():
    opening = event({"type": "response.created", "response": {"error": {"message": "No."}}})
    reader = reader_for(RESPONSES)
    reader.feed(opening + event({"type": "response.output_text.delta", "delta": "Hi"}) + DONE)
    with pytest.raises(MalformedError):
        reader.error()


def test_a_second_opening_passes_on_only_the_blocks_that_have_a_type():
    request, text = request_in(MESSAGES), {"type": "text", "text": "Hi"}
    opening = {"type": "message_start", "message": {"content": [[], {}, text]}}
    encoder = FORMATS[request.endpoint.api].encoder(request, "id")
    encoder.heartbeat()
    (frame,) = reader_for(MESSAGES).feed(event(opening))
    assert payloads(encoder.forward(frame).decode()) == [
        {"type": "content_block_start", "index": 0, "content_block": text},
        {"type": "content_block_stop", "index": 0},
    ]


@pytest.mark.parametrize(
    ("api", "body"),
    [
        (RESPONSES, {**CALLS[RESPONSES], "response": "unknown"}),
        (RESPONSES, {**CALLS[RESPONSES], "response": {"output": []}}),
        (CHAT, {"choices": [{**CALLS[CHAT]["choices"][0], "delta": "unknown"}]}),
    ],
)
def test_a_field_of_streams_hides_no_call_in_an_unstreamed_answer(api, body):
    editor = FORMATS[request_in(api).endpoint.api].calls()
    (call,) = editor.scan(body)
    edited = editor.rewrite(Frame(b"", [], body), [call], {call: "Denied."})[-1]
    assert "Denied." in json.dumps(edited.payload)
    assert "run" not in json.dumps(edited.payload)


@pytest.mark.parametrize(
    ("api", "kind"),
    [
        (RESPONSES, "response.output_text.delta"),
        (MESSAGES, "content_block_delta"),
        (MESSAGES, "message_start"),
    ],
)
def test_an_unstreamed_answer_cannot_pass_for_an_event(api, kind):
    endpoint = request_in(api).endpoint
    assert read_whole(endpoint, json.dumps(CALLS[api]).encode())
    with pytest.raises(MalformedError, match="an event of a stream"):
        read_whole(endpoint, json.dumps({**CALLS[api], "type": kind}).encode())


def test_pieces_of_parts_that_never_began_count_as_parts():
    reader, piece = reader_for(RESPONSES), {"type": "response.output_text.delta", "delta": "x"}
    reader.feed(b"".join(event({**piece, "output_index": number}) for number in range(17_000)))
    with pytest.raises(MalformedError, match="16384 parts"):
        reader.error()


@pytest.mark.parametrize(
    ("status", "flaw"),
    [("content_filter", "filtered"), ("model_context_window_exceeded", "context")],
)
def test_a_status_counts_whatever_its_event_is_called(status, flaw):
    reader = reader_for(RESPONSES)
    reader.feed(event({"type": "response.completed", "response": {"status": status}}))
    assert reader.blank == flaw


def test_an_item_that_closes_as_nothing_keeps_its_text():
    steps = [
        {"type": "response.output_item.added", "item": {"type": "message"}},
        {"type": "response.output_text.delta", "delta": "Hi"},
        {"type": "response.output_item.done", "item": None},
        {"type": "response.completed", "response": {}},
    ]
    reader = reader_for(RESPONSES)
    reader.feed(b"".join(event({**each, "output_index": 0}) for each in steps))
    assert reader.is_whole


@pytest.mark.parametrize("fields", [{}, {"reasoning": "Hmm."}])
def test_reasoning_counts_once_wherever_it_is(fields):
    reader = reader_for(CHAT)
    reader.feed(
        chunk({"reasoning_details": [{"type": "reasoning.text", "text": "Hmm."}], **fields})
    )
    assert reader.length == len("Hmm.")
