"""However a provider cuts the same calls into chunks, the client gets those calls, once each."""

import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.core.stream import PartDelta, PartStart
from proxy.formats.arguments import Nesting
from proxy.formats.streams import StreamReader
from proxy.simulator import Call, Raw
from proxy.simulator.chunking import Habits, chunks
from tests.fuzz.variants import parse
from tests.support.formats import CHAT, FORMATS

ARGUMENTS = [
    {},
    {"n": 1},
    {"not": {"not": {"not": None}}},
    {"command": 'echo "}{" \\ é\n', "list": [{}, {"deep": []}]},
    {"open": "{"},
]


def case(seed, api):
    """A server's habits, the calls that its model makes, and the stream."""
    chance = Random(seed)
    habits = Habits.draw(chance)
    kinds = [(name, it) for name in ("read", "run_it") for it in ARGUMENTS]
    # Only their ids tell two equal calls from one that is doubled.
    pick = chance.sample if habits.ids == "one for all calls" else chance.choices
    drawn = pick(kinds, k=chance.randint(1, 3))
    calls = [Call(name, arguments, f"call_{at}x") for at, (name, arguments) in enumerate(drawn)]
    return habits, calls, chunks(api.name, calls, habits, chance)


def check(got, calls, habits, seed):
    assert [it[1:] for it in got] == [(it.name, it.arguments) for it in calls], (seed, habits)
    ids = [it[0] for it in got]
    assert all(ids)
    assert len(set(ids)) == len(ids), (seed, habits)
    if habits.keeps_ids:
        assert ids == [call.id for call in calls], (seed, habits)


def read(api, stream):
    request = parse(api, json.dumps(api.body(stream=True)).encode())
    reader = StreamReader(request, event_limit=2**20, trust_end_marker=False)
    frames = [frame for chunk in stream for frame in reader.feed(chunk)]
    assert (reader.error(), reader.is_whole) == (None, True)
    return frames


@pytest.mark.parametrize("provider", FORMATS, ids=lambda each: f"from {each.name}")
async def test_each_sdk_gets_the_calls_once_however_they_are_cut(start, a, b, api, provider):
    proxy = await start(provider_a={"api": provider.name})
    async with api.client(proxy.url) as client:
        for seed in range(60 if provider is CHAT else 15):
            habits, calls, stream = case(seed, provider)
            a.script(Raw([b"".join(stream)]))
            check(api.read(await api.call(client, True, api.body())).calls, calls, habits, seed)
    assert b.requests == []


def test_thousands_of_cuttings_are_read_as_the_same_calls(api):
    for seed in range(3000 if api is CHAT else 300):
        habits, calls, stream = case(seed, api)
        heads, texts = {}, {}
        for event in (event for frame in read(api, stream) for event in frame.events):
            if isinstance(event, PartStart):
                heads[event.index], texts[event.index] = (event.call_id, event.name), ""
            elif isinstance(event, PartDelta):
                texts[event.index] += event.text
        check([(*it, json.loads(texts[at])) for at, it in heads.items()], calls, habits, seed)


@pytest.mark.parametrize("interleaves", [False, True])
def test_a_well_formed_stream_keeps_its_bytes(api, interleaves):
    unnested = [it for it in ARGUMENTS if "not" not in it]
    for seed in range(200):
        chance = Random(seed)
        calls = [Call("run", it, f"c{at}") for at, it in enumerate(chance.choices(unnested, k=3))]
        stream = chunks(api.name, calls, Habits(interleaves=interleaves), chance)
        assert b"".join(frame.raw for frame in read(api, stream)) == b"".join(stream), seed


_VALUES = st.recursive(
    st.none() | st.text('\\"{}[]a'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('\\"{}a'), inner),
    max_leaves=6,
)


@settings(max_examples=200)
@given(st.dictionaries(st.text('\\"}a'), _VALUES, max_size=3), st.integers(1, 5))
def test_arguments_close_exactly_when_they_parse(value, step):
    text, nesting = json.dumps(value), Nesting()
    for at in range(0, len(text), step):
        assert not nesting.closed
        nesting.add(text[at : at + step])
    assert nesting.closed
