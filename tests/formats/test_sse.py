import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.formats import sse

TOKENS = [b"\n", b"\r", b"\r\n", b"\n\n", b"data: ", b"data:", b"event: e", b":", b"x", b" "]
streams = st.lists(st.sampled_from([*TOKENS, "é\u2028".encode()]), max_size=40).map(b"".join)


def frame(chunks):
    framer = sse.Framer()
    return [event for chunk in chunks for event in framer.feed(chunk)], framer.flush()


@given(streams, st.lists(st.integers(0, 120)))
def test_the_events_are_the_same_however_the_bytes_are_split(data, cuts):
    edges = [0, *sorted(cuts), len(data) + 120]
    whole = frame([data])
    assert frame(data[start:end] for start, end in pairwise(edges)) == whole
    assert frame(data[at : at + 1] for at in range(len(data))) == whole


@given(streams)
def test_no_byte_is_lost_or_altered(data):
    events, rest = frame([data])
    assert b"".join(events) + rest == data


@given(streams)
def test_the_data_agrees_with_a_line_by_line_reading(data):
    data += b"end"
    expected, lines = [], []
    for line in re.split(rb"\r\n|\n|\r", data)[:-1]:
        if line == b"data" or line.startswith(b"data:"):
            lines.append(line[5:].removeprefix(b" "))
        elif not line and lines:
            expected.append(b"\n".join(lines))
            lines = []
    parsed = (sse.parse(event)[1] for event in frame([data])[0])
    assert [each for each in parsed if each is not None] == expected


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (b"data:x\n\n", (b"", b"x")),
        (b"data:  x\n\n", (b"", b" x")),
        (b"event: e\r\ndata: a\r\ndata: b\r\n\r\n", (b"e", b"a\nb")),
        (b": comment\n\n", (b"", None)),
        ("data: a\u2028b\n\n".encode(), (b"", "a\u2028b".encode())),
    ],
)
def test_an_event_is_read_by_the_standard(event, expected):
    assert sse.parse(event) == expected
