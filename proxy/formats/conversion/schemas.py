"""JSON schemas, as far as the vendors' rules for them differ."""

from collections.abc import Iterator
from contextlib import suppress

from proxy.formats import json
from proxy.formats.base import Json, members, objects, string

_ALTERNATIVES = ("anyOf", "oneOf")
_COMBINERS = (*_ALTERNATIVES, "allOf")
_DEFINITIONS = ("$defs", "definitions")
_REMARKS = ("description", "title", "default", "examples", "$schema", "$id", "$comment")
_CONDITIONS = ("not", "if", "then", "else", "dependentRequired", "dependentSchemas")
_UNENFORCED = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "contains"),
    *("minProperties", "maxProperties", "propertyNames", "not", "dependentRequired"),
)
"""Anthropic refuses these, and an answer that heeds them is possible without them."""
_BEYOND_CLOSING = ("patternProperties", "if", "dependentSchemas", "prefixItems")
_FORMATS = (
    *("date-time", "time", "date", "duration"),
    *("email", "hostname", "uri", "ipv4", "ipv6", "uuid"),
)
_MOST_BYTES = 4 * 1024 * 1024
"""Of all the nodes visited. Merging and spreading can multiply a schema's size at each level."""
_BYTES_A_VISIT = 256
_DEEPEST = 100


class InexpressibleError(Exception):
    """No schema within the vendor's rules lets the same answers through."""


def for_tool(schema: Json | None) -> Json:
    """Vendors want an object with properties, and some refuse `$schema`."""
    whole = {"type": "object", "properties": {}, **(schema or {})}
    whole.pop("$schema", None)
    return whole


def is_strict(schema: Json) -> bool:
    """Whether OpenAI's strict mode takes it."""
    return "anyOf" not in schema and all(map(_is_strict, _nodes(schema)))


def _is_strict(node: Json) -> bool:
    """An object is closed and has nothing optional, and a reference stands alone."""
    if not node.keys().isdisjoint(("oneOf", "allOf", *_CONDITIONS)):
        return False
    if "$ref" in node:
        return node.keys() <= {"$ref", *_DEFINITIONS}
    return not _is_object(node) or (
        node.get("additionalProperties") is False
        and members(node.get("properties")).keys() <= set(_required(node))
    )


def flattened(schema: Json) -> Json:
    """With no combiner at the top, which vendors refuse in a tool. The model can still read it."""
    if schema.keys().isdisjoint((*_COMBINERS, "$ref")):
        return schema
    rewriter = _Rewriter(schema)
    with suppress(InexpressibleError):
        schema = rewriter.joined(schema)
    combined = {key: schema[key] for key in _COMBINERS if key in schema}
    flat = {key: value for key, value in schema.items() if key not in combined}
    forms: dict[str, dict[bytes, object]] = {}
    for branch in (branch for each in combined.values() for branch in objects(each)):
        with suppress(InexpressibleError):
            for name, form in members(rewriter.joined(branch).get("properties")).items():
                forms.setdefault(name, {})[json.dumps(form)] = form
    flat["properties"] = {
        name: {"anyOf": list(each.values())} if len(each) > 1 else next(iter(each.values()))
        for name, each in forms.items()
    } | members(schema.get("properties"))
    if combined:
        _demand(flat, combined)
    return flat


def closed(schema: Json) -> tuple[Json, bool]:
    """As Anthropic's structured output takes it, and whether a rule became mere description."""
    rewriter = _Rewriter(schema)
    whole = rewriter.closed(schema)
    for pointer, definition in rewriter.definitions.items():
        _, place, name = pointer.split("/")
        whole.setdefault(place, {})[name] = definition
    return whole, rewriter.loosened


def describe(node: Json, text: str) -> None:
    node["description"] = f"{node['description']}\n{text}" if node.get("description") else text


class _Rewriter:
    """Closing each part of a combination by itself would leave no object that fits them all."""

    def __init__(self, root: Json) -> None:
        self.definitions: dict[str, Json] = {}
        """Those that are still referred to, closed, by their pointers."""
        self.loosened = False
        self._root = root
        self._bytes = 0

    def closed(self, node: object, depth: int = 0) -> Json:
        self._slot(node, depth)
        if not isinstance(node, dict):
            raise InexpressibleError
        node = _without_definitions(node)
        if depth and self._is_plain_reference(node):
            if (pointer := node["$ref"]) not in self.definitions:
                self.definitions[pointer] = self.closed(self._resolved(pointer), depth + 1)
            return node
        node = _without_definitions(self.joined(node, depth))
        if kind := next((key for key in _ALTERNATIVES if key in node), None):
            return self._spread(node, kind, depth)
        if not node.keys().isdisjoint(_BEYOND_CLOSING):
            raise InexpressibleError
        if _is_object(node):
            self._close(node, depth)
        elif node.keys().isdisjoint(("type", "enum", "const")):
            raise InexpressibleError
        if "items" in node:
            node["items"] = self.closed(node["items"], depth + 1)
        rules = {key: node.pop(key) for key in _UNENFORCED if key in node}
        if "format" in node and node["format"] not in _FORMATS:
            rules["format"] = node.pop("format")
        if rules:
            _demand(node, rules)
            self.loosened = True
        return node

    def joined(self, node: Json, depth: int = 0) -> Json:
        """A copy, into which its `allOf` and its `$ref` are merged."""
        self._slot(node, depth)
        whole = {key: value for key, value in node.items() if key not in ("allOf", "$ref")}
        parts = objects(node.get("allOf"))
        if "$ref" in node:
            parts = [self._resolved(node["$ref"]), *parts]
        for part in parts:
            whole = _both(whole, self.joined(part, depth + 1))
        return whole

    def _spread(self, node: Json, kind: str, depth: int) -> Json:
        """What stands beside the alternatives goes into each of them."""
        branches = _listed(node.pop(kind))
        remarks = {key: node.pop(key) for key in _REMARKS if key in node}
        # An answer may now fit two of them.
        self.loosened |= kind == "oneOf"
        if node:
            branches = [{"allOf": [node, branch]} for branch in branches]
        return {**remarks, "anyOf": [self.closed(branch, depth + 1) for branch in branches]}

    def _close(self, node: Json, depth: int) -> None:
        properties = members(node.get("properties"))
        is_free = node.get("additionalProperties", not properties) is not False
        if is_free or not properties.keys() >= set(_required(node)):
            raise InexpressibleError
        node.pop("unevaluatedProperties", None)
        node.setdefault("type", "object")
        node["properties"] = {key: self.closed(it, depth + 1) for key, it in properties.items()}
        node["additionalProperties"] = False

    def _is_plain_reference(self, node: Json) -> bool:
        steps = string(node.get("$ref")).split("/")
        is_definition = len(steps) == 3 and steps[1] in _DEFINITIONS
        return is_definition and node.keys() <= {"$ref", *_REMARKS}

    def _resolved(self, pointer: object) -> Json:
        start, *steps = string(pointer).split("/")
        node: object = self._root
        for step in steps:
            node = members(node).get(step)
        if start != "#" or not isinstance(node, dict):
            raise InexpressibleError
        return node

    def _slot(self, node: object, depth: int) -> None:
        """This also ends a schema that refers to itself, which Anthropic refuses."""
        if self._bytes > _MOST_BYTES or depth > _DEEPEST:
            raise InexpressibleError
        self._bytes += _BYTES_A_VISIT + len(json.dumps(node))


def _without_definitions(node: Json) -> Json:
    return {key: value for key, value in node.items() if key not in _DEFINITIONS}


def _both(one: Json, other: Json) -> Json:
    """One node that demands what the two do."""
    both = other | one
    for key in one.keys() & other.keys():
        if one[key] == other[key] or key in _REMARKS:
            continue
        match key:
            case "properties":
                ours, theirs = members(one[key]), members(other[key])
                both[key] = ours | theirs
                for name in ours.keys() & theirs.keys():
                    both[key][name] = _all_of(ours[name], theirs[name])
            case "items":
                both[key] = _all_of(one[key], other[key])
            case "required":
                both[key] = list(dict.fromkeys([*_required(one), *_required(other)]))
            case "type" if shared := [it for it in _types(one) if it in _types(other)]:
                both[key] = shared[0] if len(shared) == 1 else shared
            case _:
                raise InexpressibleError
    return both


def _all_of(one: object, other: object) -> Json:
    """Flat, however many are added."""
    is_bare = members(one).keys() == {"allOf"}
    return {"allOf": [*(_listed(members(one)["allOf"]) if is_bare else [one]), other]}


def _demand(node: Json, rules: Json) -> None:
    describe(node, f"Must also satisfy: {json.dumps(rules).decode()}")


def _is_object(node: Json) -> bool:
    return "object" in _types(node) or ("properties" in node and "type" not in node)


def _types(node: Json) -> list[object]:
    return _listed(node.get("type")) or [node.get("type")]


def _required(node: Json) -> list[str]:
    return [string(name) for name in _listed(node.get("required"))]


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _nodes(schema: object) -> Iterator[Json]:
    if not isinstance(schema, dict):
        return
    yield schema
    yield from _nodes(schema.get("items"))
    for key in ("properties", *_DEFINITIONS):
        for child in members(schema.get(key)).values():
            yield from _nodes(child)
    for key in (*_COMBINERS, "prefixItems"):
        for child in _listed(schema.get(key)):
            yield from _nodes(child)
