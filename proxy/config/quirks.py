"""What each vendor demands of a request that is translated for it, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from proxy.config.globs import compile_globs
from proxy.model.api import Api

_SAMPLING = frozenset({"temperature", "top_p"})
_OPENAI_HINTS = frozenset({"user", "safety_identifier", "prompt_cache_key"})


@dataclass(frozen=True, slots=True)
class Quirks:
    output_limit: str
    """The name of the field that limits the answer's length."""
    call_id: str
    """The form of a tool call's id, as a regular expression."""
    minted_id_length: int = 24
    """The length of the letters and digits that replace an id of another form."""
    tool_name_length: int = 64
    default_limit: int | None = None
    """Set where a request must have an output limit."""
    least_limit: int = 1
    largest_limit: int | None = None
    """A limit above this may be refused, so it is lowered to it or left to the model's own."""
    refuses: frozenset[str] = frozenset()
    """Body fields that it does not take, and that an answer can do without."""
    media: frozenset[str] = frozenset({"image", "document"})
    schemas: bool = True
    """Whether it can hold an answer to a JSON schema."""
    stops: int | None = None
    """How many stop sequences it takes, if there is a bound."""
    blank_stops: bool = True
    """Whether a stop sequence may be mere whitespace."""
    forced_calls: bool = True
    """Whether `tool_choice` may force a call."""
    parses_arguments: bool = False
    """Whether it refuses a history in which a call's arguments are not a JSON object."""
    efforts: tuple[str, ...] = ("low", "medium", "high")
    effort_with_tools: str | None = None
    """The only effort with which it takes tools."""
    late_system: bool = True
    """Whether a system message may come after the conversation has begun."""
    after_results: str | None = None
    """What the assistant must say between tool results and a user's message."""
    named_results: bool = False
    """Whether a result must repeat its tool's name."""
    reasoning_filler: str | None = None
    """Stands in for the reasoning that it demands with another model's tool calls."""
    signature_filler: str | None = None
    """Stands in for the thought signature that it demands on another model's tool call."""
    cuts_prompts: bool = False
    """Whether it may cut a prompt that is too long, and still answer."""
    by_model: Mapping[tuple[str, ...], Mapping[str, Any]] = field(default_factory=dict)
    """Changes for the models that some globs match. Later ones win."""

    def for_model(self, model: str) -> "Quirks":
        quirks = self
        for globs, changes in self.by_model.items():
            if compile_globs(globs).fullmatch(model):
                quirks = replace(quirks, **changes)
        return quirks


_GPT_5_4_ON = ("gpt-5.[4-9]*", "gpt-[6-9]*")
_OPENAI_MODELS: dict[tuple[str, ...], dict[str, Any]] = {
    ("gpt-[34]*",): {"efforts": (), "largest_limit": 16384},
    ("o[1-9]*", "gpt-[5-9]*"): {"refuses": _SAMPLING, "stops": 0},
    _GPT_5_4_ON: {"efforts": ("none", "low", "medium", "high", "xhigh")},
}
_NEVER_FORCED = (
    *("claude-opus-5-5*", "claude-sonnet-5-5*"),
    *("claude-fable-5-[12]*", "claude-mythos-5-[12]*"),
)

VENDORS: Mapping[Api, Quirks] = {
    Api.CHAT: Quirks(
        "max_completion_tokens",
        r".{1,40}",
        stops=4,
        by_model=_OPENAI_MODELS
        | {_GPT_5_4_ON: _OPENAI_MODELS[_GPT_5_4_ON] | {"effort_with_tools": "none"}},
    ),
    Api.RESPONSES: Quirks(
        "max_output_tokens", r".{1,64}", least_limit=16, stops=0, by_model=_OPENAI_MODELS
    ),
    Api.MESSAGES: Quirks(
        "max_tokens",
        r"[a-zA-Z0-9_-]+",
        default_limit=32000,
        largest_limit=128000,
        blank_stops=False,
        refuses=_SAMPLING,
        efforts=("low", "medium", "high", "max"),
        late_system=False,
        by_model={
            ("claude-3*", "claude-*-4-[0125]*"): {"efforts": (), "largest_limit": 64000},
            _NEVER_FORCED: {"forced_calls": False},
        },
    ),
}
"""Each format's own vendor, whose rules hold wherever a preset has none."""

COMPATIBLE = Quirks(
    "max_tokens",
    r".{1,40}",
    refuses=_OPENAI_HINTS,
    media=frozenset({"image"}),
    stops=4,
    parses_arguments=True,
    efforts=(),
    late_system=False,
)
"""The part of the chat format that other vendors and chat templates agree on."""

OPENROUTER = replace(VENDORS[Api.CHAT], output_limit="max_tokens", by_model={})
GEMINI = replace(
    COMPATIBLE,
    largest_limit=65536,
    efforts=("low", "medium", "high"),
    named_results=True,
    signature_filler="skip_thought_signature_validator",
    refuses=_OPENAI_HINTS | {"parallel_tool_calls"},
)
DEEPSEEK = replace(
    COMPATIBLE, largest_limit=8192, media=frozenset(), schemas=False, reasoning_filler="."
)
GROQ = replace(COMPATIBLE, output_limit="max_completion_tokens", largest_limit=8192)
MISTRAL = replace(
    COMPATIBLE,
    call_id=r"[a-zA-Z0-9]{9}",
    minted_id_length=9,
    largest_limit=32768,
    refuses=_OPENAI_HINTS | {"stream_options"},
    after_results="Understood.",
)
# vLLM refuses a limit that, with the prompt, is more than the context holds.
VLLM = replace(COMPATIBLE, largest_limit=8192)
