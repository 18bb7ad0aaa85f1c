"""A schema that was fitted to a vendor's rules still lets the right answers through."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from proxy.formats.conversion import schemas
from tests.support.dialogue import tool
from tests.support.formats import CHAT, MESSAGES, RESPONSES


def fields(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


NUMBER, TEXT = {"type": "integer"}, {"type": "string"}
A, B = fields(a=NUMBER), fields(b=TEXT)
TO_A, DEFINED = {"$ref": "#/$defs/A"}, {"$defs": {"A": A}}
BOTH = {"a": 1, "b": "x"}


def asking(schema):
    named = {"name": "n", "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": named}}


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"allOf": [A, B]}, BOTH, {"a": 1}),
        ({"type": "object", "allOf": [A, {"allOf": [B]}]}, BOTH, {"b": "x"}),
        ({**DEFINED, "allOf": [TO_A], **B}, BOTH, {"b": "x"}),
        ({**DEFINED, **TO_A, **B}, BOTH, {"a": 1}),
        ({**DEFINED, **fields(x=TO_A, y={"allOf": [TO_A, B]})}, {"x": {"a": 1}, "y": BOTH}, {}),
        ({"allOf": [fields(x=A), fields(x=B)]}, {"x": BOTH}, {"x": {"a": 1}}),
        ({**A, "anyOf": [B, fields(c=TEXT)]}, BOTH, {"b": "x"}),
        ({**A, "oneOf": [B, fields(c=TEXT)]}, BOTH, {"a": 1}),
        ({**A, **B, "required": [], "anyOf": [{"required": ["b"]}]}, {"b": "x"}, {}),
        (fields(x={**A, "type": ["object", "null"]}), {"x": None}, {"x": BOTH}),
        (fields(x={"type": "array", "items": {"allOf": [A, B]}}), {"x": [BOTH]}, {"x": [{}]}),
    ],
)
async def test_combined_output_schemas_stay_satisfiable(only, sent, schema, right, wrong):
    body, _ = await sent(await only(MESSAGES), CHAT, **asking(schema))
    validator = Draft202012Validator(body["output_config"]["format"]["schema"])
    assert (validator.is_valid(right), validator.is_valid(wrong)) == (True, False)


def doubling(levels):
    steps = {f"n{at}": {"allOf": [{"$ref": f"#/$defs/n{at + 1}"}] * 2} for at in range(levels)}
    return {"$defs": {**steps, f"n{levels}": A}, "$ref": "#/$defs/n0"}


@pytest.mark.parametrize(
    "schema",
    [
        fields(children={"type": "array", "items": {"$ref": "#"}}),
        {"$defs": {"A": fields(a=TO_A)}, **fields(a=TO_A)},
        {**A, "if": A, "then": B},
        {"type": "object", "patternProperties": {"^x": TEXT}, "additionalProperties": False},
        doubling(40),
    ],
    ids=["the root", "a definition", "a condition", "patterns", "too large"],
)
async def test_a_schema_that_claude_cannot_enforce_is_asked_for_in_words(only, sent, schema):
    body, dropped = await sent(await only(MESSAGES), CHAT, **asking(schema))
    assert ("output_config" in body, dropped) == (False, "strict")
    assert json.loads(body["system"][-1]["text"].splitlines()[-1]) == schema


async def test_so_is_json_mode(only, a):
    await (await only(MESSAGES)).text(CHAT, response_format={"type": "json_object"})
    assert "Answer with one JSON object" in a.requests[0].json["system"][-1]["text"]


async def test_a_tools_combined_schema_is_flat_and_still_takes_each_form(only, sent, pair):
    client, target = pair
    forms = [fields(kind={"const": kind}) for kind in "xy"]
    schema = {**DEFINED, "allOf": [TO_A], "oneOf": forms}
    body, _ = await sent(await only(target), client, tools=[tool(client, schema=schema)])
    [described] = (each.get("function", each) for each in body["tools"])
    validator = Draft202012Validator(described.get("parameters") or described["input_schema"])
    calls = [{"a": 1, "kind": "x"}, {"a": 1, "kind": "y"}, {"kind": "x"}]
    assert [validator.is_valid(call) for call in calls] == [True, True, False]


async def test_openais_strict_mode_is_not_asked_of_a_schema_that_it_refuses(only, sent):
    schema = fields(x={"oneOf": [NUMBER, TEXT]}) | {"additionalProperties": False}
    tools = [tool(MESSAGES, schema=schema) | {"strict": True}]
    body, dropped = await sent(await only(RESPONSES), MESSAGES, tools=tools)
    assert (body["tools"][0]["strict"], dropped) == (False, "strict")


KEYWORDS = st.sampled_from(
    [
        *("allOf", "anyOf", "oneOf", "$ref", "$defs", "properties", "required", "type", "items"),
        *("additionalProperties", "format", "description", "minimum", "A"),
    ]
)
ODD = st.recursive(
    st.sampled_from([None, True, 1, "object", "#", "#/$defs/A", "A", A, TO_A]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=200)
@given(st.dictionaries(KEYWORDS, ODD, max_size=4))
def test_any_schema_is_fitted_or_found_inexpressible_and_is_never_altered(schema):
    before = json.dumps(schema)
    assert not schemas.flattened(schema).keys() & {"allOf", "anyOf", "oneOf"}
    with suppress(schemas.InexpressibleError):
        assert not schemas.closed(schema)[0].keys() & {"allOf", "oneOf"}
    assert json.dumps(schema) == before
