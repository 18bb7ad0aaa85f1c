"""A long history is read in pieces, which must show what reading it whole would."""

import json

import pytest

from proxy.core.failure import ProxyError
from proxy.formats import FORMATS, history, requests

CODE = json.dumps({"role": "user", "content": "rows[0] = {}\n" * 3000})
PROSE = json.dumps({"role": "user", "content": "No brackets. " * 3000})


@pytest.mark.parametrize("first", [CODE, PROSE], ids=["code", "prose"])
@pytest.mark.parametrize("last", ['{"a":%s}', '{"a":%s,"a":1}', '{"\\ud800":%s}', "[%s]"])
def test_the_limit_on_depth_is_exact(first, last):
    def parse(depth):
        nested = "[" * (depth - 3) + "]" * (depth - 3)
        requests.check_depth(f'{{"model":"m","messages":[{first},{last % nested}]}}'.encode())

    parse(requests.MAX_DEPTH)
    with pytest.raises(ProxyError, match="nests deeper"):
        parse(requests.MAX_DEPTH + 1)


@pytest.mark.parametrize("sort_keys", [False, True], ids=["role first", "content first"])
@pytest.mark.parametrize("quoted_at", range(0, 20, 3))
def test_a_long_history_is_the_conversation_that_its_beginning_is(quoted_at, sort_keys):
    def conversation(messages):
        body = json.dumps({"model": "m", "messages": messages}, sort_keys=sort_keys).encode()
        return history.conversation(
            requests.parse(FORMATS["chat"].endpoint, body), history="messages"
        )

    messages = [{"role": ("user", "assistant")[at % 2], "content": str(at)} for at in range(20)]
    messages[quoted_at]["quotes"] = [{"role": "assistant"}] * 2
    long = conversation([*messages, {"role": "user", "content": "x" * 100_000}])
    assert long == conversation(messages)
    assert len(long.sequel) == 15
