"""What holds for any history, well formed or not."""

import json
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.config import parse_config
from proxy.core.failure import Failure, FailureKind
from proxy.core.turn import Turn
from proxy.formats import FORMATS, requests
from proxy.translation.variants import RequestVariants
from tests.support.dialogue import assistant, results, tool, user
from tests.support.formats import CHAT, MESSAGES, RESPONSES

CONFIG = parse_config(
    {
        "providers": {
            api: {"preset": None, "api": api, "base_url": "http://127.0.0.1:9"} for api in FORMATS
        },
        "routes": [{"model": "*", "targets": [{"provider": api} for api in FORMATS]}],
    }
)
ROUTE = CONFIG.resolve("m")
TARGETS = {target.name: target for target in ROUTE.targets}

TEXT = st.text(min_size=1, max_size=12).filter(str.strip)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=5)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=4
)
RESULTS = TEXT | TEXT.map(lambda text: text * 300)
CALLS = st.lists(
    st.tuples(st.text(min_size=1, max_size=70), st.dictionaries(TEXT, VALUES, max_size=2), RESULTS),
    max_size=3,
    unique_by=lambda call: call[0],
)
TURNS = st.lists(st.tuples(TEXT, CALLS, TEXT), max_size=3)


def variants_for(api, body):
    request = requests.parse(FORMATS[api.name].endpoint, json.dumps(body).encode())
    return RequestVariants(CONFIG, ROUTE, request, Turn("id", api.path, 0))


def translated(body, source, target):
    variants = variants_for(source, body)
    assert variants.takes(TARGETS[target.name]), variants.no_target()
    return json.loads(variants.variant(TARGETS[target.name]).request.body)


def history(api, turns):
    items = [user("Go")]
    for said, calls, reply in turns:
        items += assistant(api, said, [(i, "weather", arguments) for i, arguments, _ in calls])
        items += [*results(api, [(i, result) for i, _, result in calls]), user(reply)]
    return items


def meaning(api, body):
    """The texts in order, and each call with its result. It shares no code with the proxy."""
    texts, calls, latest = [], [], {}

    def text(content):
        return content if isinstance(content, str) else "".join(each["text"] for each in content)

    def call(call_id, name, arguments):
        calls.append([name, json.loads(arguments) if isinstance(arguments, str) else arguments])
        latest[call_id] = calls[-1]

    for item in body[api.history]:
        content = item.get("content")
        if answered := item.get("tool_call_id") or ("output" in item and item["call_id"]):
            latest[answered].append(text(content or item["output"]))
        elif item.get("type") == "function_call":
            call(item["call_id"], item["name"], item["arguments"])
        elif isinstance(content, str):
            texts.append((item["role"], content))
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_use":
                call(block["id"], block["name"], block["input"])
            elif block["type"] == "tool_result":
                latest[block["tool_use_id"]].append(text(block["content"]))
            else:
                texts.append((item["role"], block["text"]))
        for each in item.get("tool_calls", ()):
            call(each["id"], **each["function"])
    return texts, calls


@settings(max_examples=40)
@given(TURNS)
def test_a_round_trip_keeps_text_calls_arguments_and_results(turns):
    """Every pair takes each history, since making one costs more than translating it."""
    for source, target in permutations([CHAT, RESPONSES, MESSAGES], 2):
        body = source.body(*history(source, turns), tools=[tool(source)])
        there = translated(body, source, target)
        back = translated(there, target, source)
        same = meaning(source, body) == meaning(target, there) == meaning(source, back)
        assert same, f"{source.name} to {target.name}: {there}, and back: {back}"


def places(value):
    """Every container in some JSON, with each of its keys."""
    keys = (
        range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(
    "junk", [None, 7, "", "BACKSTAY1_x", [], [7], [{}], {}, {"type": []}, True]
)
def test_junk_at_any_place_is_translated_or_refused_with_a_reason(api, junk):
    turns = [("Hm", [("c", {"city": "Oslo"}, "Rain")], "More")]
    body = api.body(*history(api, turns), tools=[tool(api)], tool_choice={"type": "auto"})
    if api is not MESSAGES:
        named = {"name": "weather"}
        body["tool_choice"] = {
            "type": "function",
            **({"function": named} if api is CHAT else named),
        }
    refusal = Failure(FailureKind.REQUEST, "bad signature")
    for holder, key in list(places(body)):
        if key != "model":
            holder[key], sound = junk, holder[key]
            variants = variants_for(api, body)
            for name, target in TARGETS.items():
                if variants.takes(target):
                    variants.amend(target, refusal)
                    assert (
                        json.loads(variants.variant(target).request.body).get("model", "m") == "m"
                    )
                else:
                    assert f"Skipped '{name}': " in variants.no_target().message
            holder[key] = sound
