import json

import pytest

from proxy.core.request import Conversation
from proxy.formats import FORMATS, history, requests

TURN = {"role": "assistant", "content": "Hello."}
LONG = {"role": "user", "content": "x" * 100_000}


@pytest.mark.parametrize(
    ("first", "answer"),
    [
        ({"role": "user", "content": "Hi"}, TURN),
        ({"role": "user", "content": "Hi"}, dict(reversed(TURN.items()))),
        ({"role": "user", "content": json.dumps(TURN)}, TURN),
        ({"quoted": TURN, "role": "user", "content": "Hi"}, TURN),
        ({"quoted": [TURN], "role": "user", "content": "Hi"}, LONG),
        ({"role": "user", "content": "Hi \ud83d"}, TURN),
        (LONG, TURN),
    ],
)
def test_a_long_history_begins_as_a_short_one_does(first, answer):
    messages = [{"role": "system", "content": "Be brief."}, first, answer, LONG]
    request = requests.parse(
        FORMATS["chat"].endpoint, json.dumps({"model": "m", "messages": messages}).encode()
    )
    expected = Conversation("\nBe brief.", first["content"], answered=answer is not LONG)
    assert history.conversation(request, history="messages") == expected
