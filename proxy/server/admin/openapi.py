"""The OpenAPI description, made from the operations' own types and docstrings."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from itertools import pairwise
from typing import get_args, get_origin, get_type_hints

from aiohttp import web
from msgspec import Struct
from msgspec.json import schema_components

from proxy.formats.base import Json
from proxy.server.admin.operations import LONGEST_ID, NoParams, Operation

_BAD_REQUEST = "Not valid. It is plain text if HTTP itself refuses it, as for too long a line."
_ID = {"type": "string", "minLength": 1, "maxLength": LONGEST_ID}


class Problem(Struct):
    message: str
    code: str


class Error(Struct):
    error: Problem


def describe(operations: Sequence[Operation]) -> Json:
    components: Json = {}

    def schema(kind: object) -> Json:
        (reference,), found = schema_components([kind], ref_template="#/components/schemas/{name}")
        for struct in _structs_in(kind):
            fields = found.get(struct.__name__, {}).get("properties", {})
            for name, text in _field_docs(struct).items():
                if name in fields:
                    fields[name]["description"] = text
        components.update(found)
        return reference

    def content(kind: object) -> Json:
        if kind is web.StreamResponse:
            return {"content": {"text/event-stream": {"schema": {"type": "string"}}}}
        return {"content": {"application/json": {"schema": schema(kind)}}}

    paths: Json = {}
    for operation in operations:
        answer = get_type_hints(operation.run)["return"]
        refusal = content(Error)["content"] | {"text/plain": {"schema": {"type": "string"}}}
        described: Json = {
            "operationId": operation.run.__name__,
            "description": inspect.getdoc(operation.run),
            "x-role": operation.role,
            "parameters": [
                {"name": name, "in": "path", "required": True, "schema": _ID}
                for name in re.findall(r"\{(\w+)\}", operation.path)
            ],
            "responses": {
                "200": {"description": "Done.", **content(answer)},
                "400": {"description": _BAD_REQUEST, "content": refusal},
                "default": {"description": "Not done.", **content(Error)},
            },
        }
        if operation.takes_query:
            described["parameters"] += _query(operation.takes)
        elif operation.takes is not NoParams:
            described["requestBody"] = {"required": True, **content(operation.takes)}
        paths.setdefault(operation.path, {})[operation.method.lower()] = described

    return {
        "openapi": "3.1.0",
        "info": {"title": "backstay admin API", "version": version("backstay")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _query(takes: type[Struct]) -> list[Json]:
    found = schema_components([takes], ref_template="#/components/schemas/{name}")[1]
    return [
        {"name": name, "in": "query", "allowEmptyValue": True, "schema": each}
        for name, each in found[takes.__name__]["properties"].items()
    ]


def _structs_in(kind: object) -> Iterator[type[Struct]]:
    origin = get_origin(kind) or kind
    inner = [*get_args(kind)]
    if isinstance(origin, type) and issubclass(origin, Struct):
        yield origin
        inner += get_type_hints(origin).values()
    for each in inner:
        yield from _structs_in(each)


def _field_docs(struct: type[Struct]) -> dict[str, str]:
    """The strings under its fields, which only the source has."""
    return {
        ast.unparse(field.target): inspect.cleandoc(ast.literal_eval(below.value))
        for owner in reversed(struct.__mro__)
        if owner.__module__.startswith("proxy.")
        for field, below in pairwise(_class_bodies(owner.__module__)[owner.__name__])
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


@cache
def _class_bodies(module: str) -> dict[str, list[ast.stmt]]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node.body for node in tree.body if isinstance(node, ast.ClassDef)}
