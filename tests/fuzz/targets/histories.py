"""The loop guard's reading of a history from its end: the same items as from its start."""

from contextlib import suppress
from unittest.mock import patch

from proxy.core.failure import ProxyError
from proxy.formats import FORMATS, json, tail
from proxy.sessions import loops
from tests.fuzz import samples
from tests.fuzz.apis import CLIENTS
from tests.fuzz.inputs import choose, seed
from tests.fuzz.variants import parse

SOURCES = ["formats/tail.py", "formats/*/steps.py", "sessions/loops.py"]


def seeds():
    for api in CLIENTS:
        for body in samples.requests(api):
            yield seed(CLIENTS, api, body)
            yield seed(CLIENTS, api, body | {api.history: body[api.history][1:-1] * 3})


def check(data):
    api, body = choose(data, CLIENTS)
    # So small that these inputs are read as a long history is.
    with suppress(ProxyError), patch.object(tail, "_WINDOW", 16):
        request = parse(api, body)
        if history := request.fields.get(FORMATS[api.name].results.history):
            items = json.loads(history)
            assert [*tail.items_from_end(history)] == (items[::-1] if type(items) is list else [])
        steps = [*loops.steps_from_end(request)]
        found = loops.loop_in(steps, 3, lambda _: False, [])
        assert found == loops.loop_in(map(loops.digested, steps), 3, lambda _: False, [])
