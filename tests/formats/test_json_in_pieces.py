import json as standard
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.formats import json

TEXTS = st.text(st.sampled_from('a\\"u\0dé😀\ud83d'), max_size=6)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
)


def in_pieces(data):
    with patch.multiple(json, _AT_ONCE=2, _LONG=3):
        return json.loads(data)


@given(VALUES, st.sampled_from([None, 1]))
def test_decoding_in_pieces_gives_the_same_value(value, indent):
    text = standard.dumps(value, indent=indent)
    assert in_pieces(text.encode()) == standard.loads(text)


@pytest.mark.parametrize("data", [b"[1,2", b'{"a":[1,]}', b"[1] 2", b'["\xff"]', b"[" * 5000])
def test_what_is_not_json_is_refused_in_pieces_too(data):
    with pytest.raises(ValueError):
        in_pieces(data)
