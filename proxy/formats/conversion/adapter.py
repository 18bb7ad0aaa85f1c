"""What the request encoders share: adapting one prompt to one target's profile."""

from dataclasses import dataclass

from msgspec import Raw
from msgspec.structs import replace

from proxy.core.prompt import EFFORTS, Content, HistoryCall, Output, Prompt, Thought, Tool
from proxy.formats import json
from proxy.formats.base import Json
from proxy.formats.conversion import media, opaque_state, schemas
from proxy.formats.conversion.decoding import paragraphs
from proxy.formats.conversion.editing import given
from proxy.formats.conversion.names import CallIds, ToolNames
from proxy.formats.conversion.unfit import UnfitError, UnforcedError
from proxy.providers.profiles import Profile

REASONING = "reasoning"
"""How withheld reasoning is named among what was dropped."""

LIMIT, EFFORT = "max_tokens", "effort"
"""The same for a limit that was lowered, and an effort that was changed."""
SAMPLING = ("temperature", "top_p")
NUDGE = "Continue."
"""What the user says where a target needs the user to speak."""

_ONLY_JSON = "Write nothing before or after it, and no code fence."
_RANKS: dict[object, int] = {name: rank for rank, name in enumerate(EFFORTS)}
_RANKS["default"] = _RANKS["medium"]  # Groq's word for thinking that is on.
_MOST_STOP_CHARACTERS = 4096
"""Where the proxy applies them, they are compiled, and then searched for at every event."""


@dataclass(frozen=True, slots=True)
class ResponseOptions:
    """The little that an answer's translation needs of its request, which can then be freed."""

    names: ToolNames
    call_ids: set[str]
    """Those in the client's history."""
    stops: list[str]
    """The stop sequences that are left for the proxy to apply."""
    output: Output | None
    """As the client asked for it."""
    loose_output: bool
    """Whether it was asked for only in words, or is strict but not enforced whole."""


class PromptAdapter:
    """`owner` is the target's tag, or None if it is to get no state back."""

    def __init__(
        self, prompt: Prompt, profile: Profile, owner: str | None, cap: int | None
    ) -> None:
        if prompt.output and prompt.output.schema is not None and not profile.json_schemas:
            raise UnfitError("it cannot hold an answer to a JSON schema")
        self.dropped = set(prompt.dropped)
        self.names = ToolNames(prompt.tools, profile.tool_name_length)
        self.prompt = _with_choice_held(prompt, profile)
        if prompt.has_media:
            messages = media.fitted(prompt.messages, profile, self.dropped)
            self.prompt = replace(self.prompt, messages=messages)
        self.profile = profile
        self.ids = CallIds(profile)
        self.loose_output = False
        self._owner = owner
        self._cap = cap

    def tools(self) -> list[tuple[str, Tool]]:
        """Those that the target is offered, each under the name that it gets."""
        named = {self.names.of(tool.namespace, tool.name): tool for tool in self.prompt.tools}
        return list(named.items())

    @property
    def switches_thinking_off(self) -> bool:
        prompt = self.prompt
        off = prompt.no_thinking or prompt.effort == "none" or _is_forced(prompt)
        return off and self.profile.thinking_switch

    @property
    def takes_stops(self) -> bool:
        stops, profile = self.prompt.stops, self.profile
        if not profile.blank_stops and any(stop.isspace() for stop in stops):
            return False
        return profile.stops is None or len(stops) <= profile.stops

    def response_options(self) -> ResponseOptions:
        stops = [] if self.takes_stops else self.prompt.stops
        if sum(map(len, stops)) > _MOST_STOP_CHARACTERS:
            raise UnfitError(
                f"the stop sequences are over {_MOST_STOP_CHARACTERS} characters in all"
            )
        return ResponseOptions(
            self.names, self.ids.taken, stops, self.prompt.output, self.loose_output
        )

    def limit(self) -> int | None:
        profile, asked = self.profile, self.prompt.limit
        most = self._cap or profile.max_output_tokens
        if asked is None:
            usual = self._cap or profile.default_limit
            return usual and max(min(usual, most or usual), profile.least_limit)
        if most and asked > most and not self._cap:
            self.dropped.add(LIMIT)
            if profile.limit_in_context and not profile.default_limit:
                return None
        return max(min(asked, most or asked), profile.least_limit)

    def effort(self) -> str | None:
        """The nearest that the target has."""
        prompt, offered = self.prompt, self.profile.efforts
        asked = prompt.effort
        if self.switches_thinking_off:
            effort = None
            asked = None if asked == "none" else asked
        elif prompt.tools and self.profile.effort_with_tools:
            effort = self.profile.effort_with_tools
        elif prompt.no_thinking and "none" in offered:
            effort, asked = "none", None
        else:
            effort = nearest_effort(asked, offered)
            if prompt.no_thinking:
                self.dropped.add("thinking")
        if asked not in (None, effort):
            self.dropped.add(EFFORT)
        return effort

    def settings(self) -> Json:
        kept = {
            name: value
            for name, value in self.prompt.settings.items()
            if (self.profile.sampling if name in SAMPLING else self.profile.hints)
        }
        self.dropped |= self.prompt.settings.keys() - kept.keys()
        return kept

    def state(self, thought: Thought) -> Json | None:
        """What the target itself gave, and nobody else's."""
        state = opaque_state.unwrap(self._owner, thought.opaque_state) if self._owner else None
        if state is None:
            self.dropped.add(REASONING)
        return state

    def function(self, name: str, tool: Tool) -> Json:
        """A tool as both of OpenAI's formats describe it."""
        schema = schemas.for_tool(tool.schema)
        strict = self._strict(tool.strict, schema) or None
        schema = schemas.flattened(schema)
        return given(
            {"name": name, "description": tool.description, "parameters": schema, "strict": strict}
        )

    def json_schema(self, output: Output) -> Json:
        """Structured output as both of OpenAI's formats describe it."""
        strict = self._strict(output.strict, output.schema or {})
        self.loose_output = bool(output.strict) and not strict
        about = {"name": output.name or "answer", "description": output.description}
        return given({**about, "schema": output.schema, "strict": strict})

    def closed_output(self) -> tuple[Json | None, str]:
        """The schema that Anthropic and Bedrock can enforce, or else the same wish in words."""
        if (output := self.prompt.output) is None:
            return None, ""
        if output.schema is None:
            self.loose_output = True
            return None, f"Answer with one JSON object. {_ONLY_JSON}"
        try:
            schema, loosened = schemas.closed(output.schema)
        except schemas.InexpressibleError:
            self.loose_output = True
            self.dropped.add("strict")
            rules = paragraphs(output.description, json.dumps(output.schema).decode())
            return None, f"Answer with JSON that follows the schema below. {_ONLY_JSON}\n\n{rules}"
        if output.description:
            schemas.describe(schema, output.description)
        if loosened:
            self.dropped.add("schema_bounds")
            self.loose_output = bool(output.strict)
        return schema, ""

    def without_refused(self, body: Json) -> Json:
        body = given(body)
        for name in self.profile.refuses & body.keys():
            del body[name]
            if name != "stream_options":  # The proxy's own, not the client's.
                self.dropped.add(name)
        return body

    def _strict(self, asked: bool | None, schema: Json) -> bool:
        if asked and not schemas.is_strict(schema):
            self.dropped.add("strict")
            return False
        return bool(asked)


def _is_forced(prompt: Prompt) -> bool:
    return prompt.tool_choice not in ("auto", "none")


def _with_choice_held(prompt: Prompt, profile: Profile) -> Prompt:
    """A choice of tools that the target would ignore is made by offering it no others."""
    choice = prompt.tool_choice
    if choice == "none" and not (profile.heeds_none and profile.tools):
        return replace(prompt, tools=[])
    if prompt.tools and not profile.tools:
        raise UnfitError("it takes no tools in this format")
    if _is_forced(prompt) and not profile.forced_calls:
        raise UnforcedError("it takes no `tool_choice` that forces a call")
    if isinstance(choice, Tool) and not profile.named_calls:
        return replace(prompt, tools=[choice], tool_choice="required")
    return prompt


def nearest_effort(asked: object, offered: tuple[str, ...]) -> str | None:
    """A model that was asked to reason is not told not to, if there is another choice."""
    if asked not in EFFORTS or not offered:
        return None
    wanted = _RANKS[asked]
    return min(
        offered,
        key=lambda each: (each == "none" and wanted > 1, abs(_RANKS[each] - wanted)),
    )


def reminder(text: str) -> str:
    """A system message, where it can only be put in the user's mouth."""
    return f"<system-reminder>\n{text}\n</system-reminder>"


def object_arguments(call: HistoryCall) -> Raw:
    """Broken ones are wrapped, so the model is shown its own slip and no guess at its intent."""
    return json.object_as_written(call.arguments) or json.raw({"invalid_json": call.arguments})


def flagged_result(call: HistoryCall, result: list[Content]) -> list[Content]:
    """For a format with no flag for a failed call."""
    return ["The tool call failed.", *result] if call.failed else result


def text_only(content: list[Content]) -> str | None:
    """All of it as one string, or None if there is more than text."""
    if len(content) == 1:
        return content[0] if isinstance(content[0], str) else None
    texts = [part for part in content if isinstance(part, str)]
    return "\n\n".join(texts) if len(texts) == len(content) else None
