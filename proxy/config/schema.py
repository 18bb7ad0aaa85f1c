"""The config's JSON Schema, for editors. `python -m proxy.config.schema [FILE]` writes it."""

import ast
import inspect
import json
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from proxy.config.fields import Section
from proxy.config.root import Config

SCHEMA_FILE = Path("config/backstay.schema.json")

_VARIABLE = {"type": "string", "pattern": r"\$\{.+\}"}


class _AsWritten(GenerateJsonSchema):
    """Describes the file as it is written, before variables are filled in."""

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().int_schema(schema), _VARIABLE]}

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().bool_schema(schema), _VARIABLE]}

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        # An editor reads an unquoted 4.10 or true as another type; the loader keeps it as text.
        return {"type": ["string", "number", "boolean"]}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        described = self.generate_inner(schema["schema"])
        default = schema.get("default")
        # The other defaults stand for "worked out later", which the descriptions explain.
        return {**described, "default": default} if isinstance(default, int | float) else described

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        described, fields = super().model_schema(schema), schema["cls"].model_fields
        for name, text in _docstrings(schema["cls"]):
            if name in fields and (key := fields[name].alias or name) in described["properties"]:
                described["properties"][key]["description"] = text
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _docstrings(model: type) -> Iterator[tuple[str, str]]:
    """Those of its fields. pydantic would read them from the source at every start."""
    for each in reversed(model.__mro__[: model.__mro__.index(Section)]):
        (definition,) = ast.parse(inspect.getsource(each)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    yield name, inspect.cleandoc(text)


def render() -> str:
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    return json.dumps({"$schema": _AsWritten.schema_dialect, **schema}, indent=2) + "\n"


if __name__ == "__main__":
    file = Path(sys.argv[1]) if sys.argv[1:] else SCHEMA_FILE
    file.write_text(render(), encoding="utf-8", newline="\n")
    print(f"wrote {file}")
