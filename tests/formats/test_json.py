import json as stdlib

from hypothesis import given
from hypothesis import strategies as st

from proxy.formats import json

awkward_text = st.text(st.sampled_from('[]{}"\\/u d8\n\0é\ud83d\ude00'), max_size=8)
values = st.recursive(
    st.none() | st.integers(-(10**30), 10**30) | awkward_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward_text, inner, max_size=3),
)


def depth(value):
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(depth, value), default=0) if isinstance(value, list) else 0


@given(st.dictionaries(awkward_text, values))
def test_an_object_survives_being_split_and_joined(value):
    data = stdlib.dumps(value).encode()
    assert stdlib.loads(json.join_object(json.split_object(data))) == stdlib.loads(data)


@given(st.lists(values))
def test_the_items_of_an_array_decode_as_the_standard_library_has_them(value):
    data = stdlib.dumps(value).encode()
    assert [json.loads(item) for item in json.split_array(data)] == stdlib.loads(data)


@given(values, st.integers(0, 4))
def test_brackets_inside_strings_do_not_count_as_depth(value, limit):
    assert json.nests_deeper(stdlib.dumps(value).encode(), limit) == (depth(value) > limit)


def test_a_key_that_only_looks_like_half_a_pair_is_kept():
    data = rb'{"\\ud83d":0,"x":"\ud83d"}'
    assert json.join_object(json.split_object(data)) == data


def test_a_number_too_large_for_a_float_is_never_written_as_infinity():
    data = rb'{"a":1e999,"b":"\ud83d -Infinity"}'
    assert json.dumps(json.loads(data)) == data.replace(b"1e999", b"null")
    assert stdlib.loads(json.without_half_pairs(data)) == {"a": None, "b": "? -Infinity"}
