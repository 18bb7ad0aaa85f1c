"""Gemini's own kind of schema, a subset of OpenAPI's, as JSON Schema."""

from proxy.formats.base import Json, members
from proxy.formats.gemini.parts import camel

_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties", "not")
_RENAMED = {"ref": "$ref", "defs": "$defs"}
_COUNTS = {f"{end}{it}" for end in ("min", "max") for it in ("Items", "Length", "Properties")}


def json_schema(schema: object) -> Json:
    """Clients mix the two kinds, so one that is JSON Schema already passes through here too."""
    out: Json = {}
    for name, value in members(schema).items():
        key = _RENAMED.get(name) or camel(name)
        if key in _MAPS and isinstance(value, dict):
            value = {each: _inner(it) for each, it in value.items()}
        elif key in _NESTED:
            value = [*map(_inner, value)] if isinstance(value, list) else _inner(value)
        elif key == "type" and isinstance(value, str):
            value = value.lower()
        elif key in _COUNTS and isinstance(value, str) and value.isdecimal() and len(value) < 19:
            value = int(value)
        elif name == "ref":
            value = str(value).replace("#/defs/", "#/$defs/")
        out[key] = value
    out.pop("propertyOrdering", None)
    if out.pop("nullable", None) and isinstance(kind := out.get("type"), str):
        out["type"] = [kind, "null"]
        if isinstance(out.get("enum"), list):
            out["enum"] = [*out["enum"], None]
    return out


def _inner(value: object) -> object:
    return json_schema(value) if isinstance(value, dict) else value
