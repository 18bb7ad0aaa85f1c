"""A reply of completions, images, audio or rerank: any chunking gives the same result."""

import json
from itertools import product

from proxy.formats import endpoints, requests
from proxy.formats.extra_replies import reply_to
from tests.fuzz.inputs import choose, chopped, seed

SOURCES = ["formats/extra_replies.py", "formats/usage.py"]
_EVENTS, _JSON = "text/event-stream", "application/json"
_CASES = list(product([it for it in endpoints() if it.extra], (_EVENTS, _JSON)))
_USAGE = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"audio_tokens": 4}}
_STREAMS = (
    [{"choices": [{"index": 0, "text": "Hi", "finish_reason": it}]} for it in (None, "stop")],
    [{"type": "text.delta", "delta": "Hi"}, {"type": "text.done", "usage": _USAGE}],
)


def seeds():
    for case in _CASES:
        if case[1] == _JSON:
            yield seed(_CASES, case, {case[0].answer_field: [{"text": "Hi"}], "usage": _USAGE})
            continue
        for events in _STREAMS:
            lines = [*map(json.dumps, events), "[DONE]"]
            yield seed(_CASES, case, "".join(f"data: {it}\n\n" for it in lines))


def check(data):
    (endpoint, content_type), data = choose(data, _CASES)
    body = json.dumps({"model": "m", "stream": content_type == _EVENTS}).encode()
    request = requests.parse_extra(endpoint, body, _JSON)

    def read(chunks):
        reply, passed = reply_to(request, content_type, 1 << 20, False), b""
        for chunk in (*filter(None, chunks), b""):
            if not reply.over:
                passed += b"".join(frame.raw for frame in reply.feed(chunk))
        assert reply.over
        # A chunk may end between the CR and the LF of the last line.
        return None if reply.fault else (passed.replace(b"\r", b"\n").split(), reply.usage)

    assert read([data]) == read(chopped(data))
