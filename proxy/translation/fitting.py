"""What the writers of requests share: fitting one prompt to one target's quirks."""

from dataclasses import dataclass

from msgspec import Raw

from proxy.config.quirks import Quirks
from proxy.dialects import json
from proxy.dialects.base import Json
from proxy.model.prompt import Call, Content, Media, Output, Prompt, Thought, Tool
from proxy.translation import schemas, seals
from proxy.translation.editing import given
from proxy.translation.names import CallIds, ToolNames
from proxy.translation.unfit import UnfitError

REASONING = "reasoning"
"""How withheld reasoning is named among what was dropped."""

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_MOST_STOP_CHARACTERS = 4096
"""Where the proxy applies them, they are compiled, and then searched for at every event."""


@dataclass(frozen=True, slots=True)
class Terms:
    """The little that an answer's translation needs of its request, which can then be freed."""

    names: ToolNames
    call_ids: set[str]
    """Those in the client's history."""
    stops: list[str]
    """The stop sequences that are left for the proxy to apply."""
    output: Output | None
    """As the client asked for it."""
    loose_output: bool
    """Whether the target was not made to enforce all of it."""


class Fitting:
    """`owner` is the target's tag, or None if it is to get no state back."""

    def __init__(self, prompt: Prompt, quirks: Quirks, owner: str | None, cap: int | None) -> None:
        if prompt.tool_choice not in ("auto", "none") and not quirks.forced_calls:
            raise UnfitError("it takes no `tool_choice` that forces a call")
        self.prompt = prompt
        self.quirks = quirks
        self.names = ToolNames(prompt.tools, quirks.tool_name_length)
        self.ids = CallIds(quirks)
        self.dropped = set(prompt.dropped)
        self.loose_output = False
        self._owner = owner
        self._cap = cap

    @property
    def takes_stops(self) -> bool:
        stops, quirks = self.prompt.stops, self.quirks
        if not quirks.blank_stops and any(stop.isspace() for stop in stops):
            return False
        return quirks.stops is None or len(stops) <= quirks.stops

    def terms(self) -> Terms:
        stops = [] if self.takes_stops else self.prompt.stops
        if sum(map(len, stops)) > _MOST_STOP_CHARACTERS:
            raise UnfitError(
                f"the stop sequences are over {_MOST_STOP_CHARACTERS} characters in all"
            )
        return Terms(self.names, self.ids.taken, stops, self.prompt.output, self.loose_output)

    def limit(self) -> int | None:
        quirks, asked = self.quirks, self.prompt.limit
        if self._cap:
            asked = self._cap if asked is None else min(asked, self._cap)
        elif asked and quirks.largest_limit and asked > quirks.largest_limit:
            self.dropped.add("max_tokens")
            asked = quirks.largest_limit if quirks.default_limit else None
        return quirks.default_limit if asked is None else max(asked, quirks.least_limit)

    def effort(self) -> str | None:
        """The nearest that the target has."""
        asked, offered = self.prompt.effort, self.quirks.efforts
        if self.prompt.tools and self.quirks.effort_with_tools:
            offered = (self.quirks.effort_with_tools,)
            if asked not in (None, *offered):
                self.dropped.add("effort")
            return offered[0]
        if asked in _EFFORTS and offered:
            wanted = _EFFORTS.index(asked)
            return min(offered, key=lambda each: abs(_EFFORTS.index(each) - wanted))
        if asked:
            self.dropped.add("effort")
        return None

    def state(self, thought: Thought) -> Json | None:
        """What the target itself sealed, and nobody else's."""
        state = seals.unseal(self._owner, thought.seal) if self._owner else None
        if state is None:
            self.dropped.add(REASONING)
        return state

    def admit(self, media: Media) -> None:
        if media.kind not in self.quirks.media:
            raise UnfitError(f"it takes no {media.kind}s")

    def function(self, name: str, tool: Tool) -> Json:
        """A tool as both of OpenAI's formats describe it."""
        schema = schemas.for_tool(tool.schema)
        strict = self._strict(tool.strict, schema) or None
        return given(
            {"name": name, "description": tool.description, "parameters": schema, "strict": strict}
        )

    def json_schema(self, output: Output) -> Json:
        """Structured output as both of OpenAI's formats describe it."""
        if not self.quirks.schemas:
            raise UnfitError("it cannot hold an answer to a JSON schema")
        strict = self._strict(output.strict, output.schema or {})
        self.loose_output = not strict
        about = {"name": output.name or "answer", "description": output.description}
        return given({**about, "schema": output.schema, "strict": strict})

    def without_refused(self, body: Json) -> Json:
        body = given(body)
        for name in self.quirks.refuses & body.keys():
            del body[name]
            if name != "stream_options":  # The proxy's own, not the client's.
                self.dropped.add(name)
        return body

    def _strict(self, asked: bool | None, schema: Json) -> bool:
        if asked and not schemas.is_strict(schema):
            self.dropped.add("strict")
            return False
        return bool(asked)


def reminder(text: str) -> str:
    """A system message, where it can only be put in the user's mouth."""
    return f"<system-reminder>\n{text}\n</system-reminder>"


def object_arguments(call: Call) -> Raw:
    """Broken ones are wrapped, so the model is shown its own slip and no guess at its intent."""
    return json.object_as_written(call.arguments) or json.raw({"invalid_json": call.arguments})


def flagged_result(call: Call, result: list[Content]) -> list[Content]:
    """For a format with no flag for a failed call."""
    return ["The tool call failed.", *result] if call.failed else result


def text_only(content: list[Content]) -> str | None:
    """All of it as one string, or None if there is more than text."""
    if len(content) == 1:
        return content[0] if isinstance(content[0], str) else None
    texts = [part for part in content if isinstance(part, str)]
    return "\n\n".join(texts) if len(texts) == len(content) else None
