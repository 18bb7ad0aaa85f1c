"""The short cuts for usual events must change nothing, however an event is bent."""

import json
import random

import pytest

from proxy.formats import sse
from proxy.formats.base import MalformedError
from proxy.formats.replies import read_whole
from proxy.formats.streams import StreamReader
from proxy.simulator import Answer, Call
from proxy.simulator.formats import Chat, Messages, Responses
from proxy.simulator.parts import lay_out
from tests.formats.test_replies import request_in
from tests.support.formats import CHAT, MESSAGES, RESPONSES

FORMATS = {CHAT: Chat, MESSAGES: Messages, RESPONSES: Responses}
KEYS = """
    error usage x_groq index output_index type object choices delta content text thinking
    reasoning tool_calls finish_reason native_finish_reason message citations
""".split()  # noqa: SIM905
VALUES = [None, 0, 1, True, "", "more", "error", [], [1], {}, {"error": "x", "prompt_tokens": 3}]
HEADS = [b"event: error\n", b"event: ping\n", b"event: other\r", b": note\n", b"\xef\xbb\xbf"]


def events_of(api, rng):
    calls = [Call("run", {"path": "a"})] * rng.randrange(2)
    answer = FORMATS[api]("tag", {"model": "m"}, lay_out(Answer([*"abcd"], calls=calls), "tag"))
    return sse.Framer().feed(b"".join([answer.opening(), *answer.pieces(), answer.closing()]))


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = [*value.values()]
    for each in value if isinstance(value, list) else ():
        yield from objects_in(each)


def bent(event, rng):
    head, _, data = event.partition(b"data: ")
    if not data.startswith(b"{") or rng.random() < 0.2:
        return rng.choice(HEADS) + b"data: " + data
    payload = json.loads(data)
    place = rng.choice([*objects_in(payload)])
    place[rng.choice([*place, *KEYS])] = rng.choice(VALUES)
    return head + sse.unnamed(payload)


def reading(api, events):
    reader = StreamReader(request_in(api), event_limit=2**20, trust_end_marker=True)
    frames = [frame for event in [*events, b""] if not reader.over for frame in reader.feed(event)]
    try:
        error = reader.error()
    except MalformedError as malformed:
        error = str(malformed)
    return frames, error, reader.pieces, reader.length, reader.usage, reader.finished


@pytest.mark.parametrize("api", FORMATS)
def test_a_stream_reads_the_same_the_long_way(api, monkeypatch):
    rng = random.Random(0)
    streams = [
        [bent(event, rng) if rng.random() < 0.15 else event for event in events_of(api, rng)]
        for _ in range(1000)
    ]
    short = [reading(api, events) for events in streams]
    monkeypatch.setattr("proxy.formats.streams.usual_payload", lambda _: None)
    for events, got in zip(streams, short, strict=True):
        assert got == reading(api, events)


def meaning(body):
    try:
        return read_whole(request_in(CHAT).endpoint, body)
    except MalformedError as malformed:
        return str(malformed)


def test_an_unstreamed_answer_reads_the_same_the_long_way(monkeypatch):
    rng = random.Random(0)
    whole = sse.unnamed(Chat("tag", {"model": "m"}, lay_out(Answer("hi"), "tag")).whole())
    bodies = [bent(whole, rng).partition(b"data: ")[2] for _ in range(2000)]
    short = [*map(meaning, bodies)]
    monkeypatch.setattr("proxy.formats.chat.decode_response._only_text", lambda _: "")
    assert short == [*map(meaning, bodies)]
