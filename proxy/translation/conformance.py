"""Holding an answer to what its client was promised: JSON, and a strict schema."""

import re
from typing import TYPE_CHECKING

from proxy.core.prompt import Tool, ToolKind
from proxy.formats import json
from proxy.formats.base import Json, MalformedError
from proxy.formats.conversion.adapter import ResponseOptions
from proxy.formats.conversion.losses import Losses
from proxy.formats.conversion.unfit import quoted

if TYPE_CHECKING:
    from proxy.translation.validator import Validator

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class Conformance:
    """Many targets take `strict` and ignore some of it, so it is checked whatever they claim."""

    def __init__(self, options: ResponseOptions, losses: Losses) -> None:
        output = options.output
        self._schema = output.schema if output and output.strict else None
        self.checks_text = self._schema is not None or options.loose_output
        self.withholds_text = options.loose_output
        """A miss is likely enough to be worth the wait, since another target can then answer."""
        self._losses = losses
        self._validator: Validator | None = None

    def text(self, text: str) -> str:
        """The final text, as it should be given if it was withheld. Raises MalformedError."""
        if self.withholds_text and (fenced := _FENCED.fullmatch(text.strip())):
            text = fenced[1].strip()
        try:
            value = json.loads(text.encode(errors="replace"))
        except ValueError:
            # Mere prose is how a model declines where its format has no field for that.
            if "{" in text or (self.withholds_text and self._schema is not None):
                raise MalformedError("the answer is not the JSON that was asked for") from None
        else:
            if self._schema is not None:
                self._check("the answer", self._schema, value)
        return text

    def call(self, tool: Tool, arguments: Json) -> None:
        """Raises MalformedError."""
        if (tool.strict or tool.kind is ToolKind.BUILTIN) and tool.schema:
            self._check(f"the call of {quoted(tool.name)}", tool.schema, arguments)

    def _check(self, what: str, schema: Json, value: object) -> None:
        if self._validator is None:
            from proxy.translation.validator import Validator

            self._validator = Validator()
        if keyword := self._validator.broken_keyword(schema, value):
            raise MalformedError(f"{what} breaks `{keyword}` in its strict schema")
        if self._validator.skipped:
            self._losses.add("schema_check")
