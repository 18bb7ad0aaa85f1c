"""What each vendor and each model demands of a request, as data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

Changes = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Profile:
    """The first fields are those of a target's `profile`."""

    efforts: tuple[str, ...] = ("low", "medium", "high")
    max_output_tokens: int | None = None
    tools: bool = True
    forced_calls: bool = True
    json_schemas: bool = True
    images: bool = True
    documents: bool = True
    sampling: bool = True

    known: bool = False
    """Whether the efforts, the limit and the sampling are facts, and not a cautious guess."""
    output_limit: str = "max_tokens"
    """The name of the field that limits the answer's length."""
    default_limit: int | None = None
    """Set where a request must have an output limit, or gets a small one."""
    least_limit: int = 1
    limit_in_context: bool = False
    """Whether the limit must fit beside the prompt, so that its most is had by sending none."""
    call_id: str = r".{1,40}"
    """The form of a tool call's id, as a regular expression."""
    minted_id_length: int = 24
    """The length of the letters and digits that replace an id of another form."""
    tool_name_length: int = 64
    hints: bool = True
    """Whether it has a use for OpenAI's names for the end user and the prompt cache."""
    refuses: frozenset[str] = frozenset()
    """Body fields that it refuses, and that an answer can do without."""
    lacks: tuple[str, ...] = ()
    """The types and roles of its format that it refuses or ignores, as regular expressions."""
    ignores_hosted: bool = False
    """Whether it answers a request for a provider's own tools as if there were none."""
    functions: bool = True
    """Whether it takes chat's `functions`, which came before `tools`."""
    document_part: str = "file"
    """The type of the chat part that holds a PDF."""
    document_links: bool = True
    text_documents: bool = False
    """Whether a text file may stay a document. Elsewhere it is sent as text."""
    any_document: bool = False
    """Whether it is left to judge a document that is neither text nor a PDF."""
    any_image: bool = True
    """The same for an image that is not a JPEG, PNG, GIF or WebP."""
    stops: int | None = None
    """How many stop sequences it takes, if there is a bound."""
    blank_stops: bool = True
    """Whether a stop sequence may be mere whitespace."""
    named_calls: bool = True
    """Whether `tool_choice` may name the tool."""
    heeds_none: bool = True
    """Whether `tool_choice` can forbid calls."""
    parses_arguments: bool = False
    """Whether it refuses a history in which a call's arguments are not a JSON object."""
    effort_with_tools: str | None = None
    """The only effort with which it takes tools."""
    thinks: bool = False
    """Whether its effort is above `none` unless it is told otherwise."""
    samples_at_none: bool = False
    """Whether it takes sampling settings at the effort `none`, which is then its default."""
    thinking_switch: bool = False
    """Whether `thinking: disabled` stands for the effort `none`, and a forced call needs it."""
    thinking_budgets: bool = False
    """Whether an effort must be given as a number of tokens."""
    refused_thinking: tuple[str, ...] = ()
    """The types of `thinking` that it refuses."""
    late_system: bool = True
    """Whether a system message may come after the conversation has begun."""
    after_results: str | None = None
    """What the assistant must say between tool results and a user's message."""
    user_last: bool = False
    """Whether it refuses a history that ends with the assistant."""
    calls_last: bool = False
    """Whether the assistant may say nothing between a call and its result."""
    named_results: bool = False
    """Whether a result must repeat its tool's name."""
    reasoning_filler: str | None = None
    """Stands in for the reasoning that it demands with another model's tool calls."""
    signature_filler: str | None = None
    """Stands in for the thought signature that it demands on another model's tool call."""
    cuts_prompts: bool = False
    """Whether it may cut a prompt that is too long, and still answer."""
    by_model: Mapping[str, Changes] = field(default_factory=dict)
    """Changes for the models in whose name a regular expression is found. Later ones win."""

    def for_model(self, model: str) -> "Profile":
        profile = self
        for pattern, changes in self.by_model.items():
            if re.search(pattern, model, re.IGNORECASE):
                profile = replace(profile, known=True, **changes)
        return profile


Vendor = Mapping[str, Profile]

# In each family the newest model's rule has an open end, so that it holds for those to come.
_THREE = ("low", "medium", "high")
_FIVE = (*_THREE, "xhigh", "max")
_TEXT_ONLY = {"images": False, "documents": False}

_GPT_5_4_ON = r"^gpt-(5\.[4-9]|5\.\d\d|[6-9])"
_GPT_5_6_ON = r"^gpt-(5\.[6-9]|5\.\d\d|[6-9])"
_GPT_ALWAYS_THINKS = r"^gpt-(?=[6-9])(?!6-sol|[\d.]+-(luna|terra))"
_GPT: dict[str, Changes] = {
    r"^(chat)?gpt-[34]": {"efforts": (), "max_output_tokens": 16384},
    r"^gpt-4\.1": {"max_output_tokens": 32768},
    r"^gpt-(3|4$|4-)": {"max_output_tokens": 4096, "json_schemas": False},
    r"^(o\d|gpt-[5-9])": {
        "sampling": False,
        "stops": 0,
        "max_output_tokens": 128000,
        "refuses": frozenset({"max_tokens"}),
    },
    r"^o\d": {"max_output_tokens": 100000},
    r"^(gpt-3|gpt-4$|gpt-4-0|o[13]-mini)": _TEXT_ONLY,
    r"^gpt-5(-mini|-nano)?(-\d|$)": {"efforts": ("minimal", *_THREE)},
    r"^gpt-5\.1(?!\d|-codex)": {"efforts": ("none", *_THREE)},
    r"^gpt-(5\.[2-9]|5\.\d\d|[6-9])": {"efforts": ("none", *_THREE, "xhigh")},
    r"^gpt-5\.([2-9]-codex|1-codex-max)": {"efforts": (*_THREE, "xhigh")},
    r"^gpt-5\.[124](-mini|-nano)?(-\d|$)": {"samples_at_none": True},
    _GPT_5_6_ON: {"thinks": True},
    _GPT_ALWAYS_THINKS: {"efforts": (*_THREE, "xhigh")},
    r"^gpt-5\.\d+-pro": {"efforts": ("medium", "high", "xhigh")},
    r"^gpt-5-pro": {"efforts": ("high",)},
    r"^gpt-5[\d.]*-chat": {"efforts": (), "max_output_tokens": 16384},
}
# These repeat a pattern above in a group of its own, which makes it another key.
_GPT_IN_CHAT: dict[str, Changes] = {
    r"^o(1|3-mini)": {"stops": 4},
    _GPT_5_4_ON: {"effort_with_tools": "none"},
    f"({_GPT_ALWAYS_THINKS})": {"tools": False},
}
_GPT_IN_RESPONSES: dict[str, Changes] = {
    f"({_GPT_5_6_ON})": {"efforts": ("none", *_FIVE)},
    f"({_GPT_ALWAYS_THINKS})": {"efforts": _FIVE},
}
_GPT_OSS: dict[str, Changes] = {"gpt-oss": {"efforts": _THREE, **_TEXT_ONLY}}

_ALWAYS_THINKS = {"refused_thinking": ("enabled", "disabled")}
_CLAUDE: dict[str, Changes] = {
    r"claude-\w+-\d": {
        "efforts": _FIVE,
        "max_output_tokens": 128000,
        "sampling": False,
        "refused_thinking": ("enabled",),
    },
    r"claude-(fable|mythos)-\d": _ALWAYS_THINKS,
    r"claude-(opus|sonnet)-([6-9]|5[.-]([5-9]|\d\d)(?!\d))": {
        "forced_calls": False,
        **_ALWAYS_THINKS,
    },
    r"claude-(fable|mythos)-([6-9]|5[.-][1-9]\d?(?!\d))": {"forced_calls": False},
    r"claude-\w+-4[.-]6(?!\d)": {
        "efforts": (*_THREE, "max"),
        "sampling": True,
        "refused_thinking": (),
    },
    r"claude-(3|\w+-4(?![.-][6-9](?!\d)))": {
        "efforts": (),
        "max_output_tokens": 64000,
        "sampling": True,
        "refused_thinking": ("adaptive",),
    },
    r"claude-opus-4[.-]5(?!\d)": {"efforts": _THREE},
    r"claude-opus-4(?![.-][5-9](?!\d))": {"max_output_tokens": 32000},
    r"claude-3[.-]5": {"max_output_tokens": 8192},
    r"claude-3-[a-z]": {"max_output_tokens": 4096},
}

_GEMINI: dict[str, Changes] = {
    r"gemini-2\.5": {"efforts": _THREE, "max_output_tokens": 65536, "thinking_budgets": True},
    r"gemini-2\.5-flash": {"efforts": ("none", *_THREE)},
    r"gemini-2\.0": {"max_output_tokens": 8192},
    r"gemini-([3-9]|(pro|flash|flash-lite)-latest)": {
        "efforts": _THREE,
        "max_output_tokens": 65536,
    },
    r"gemini-3-pro": {"efforts": ("low", "high")},
    r"gemini-3(-flash|\.1-flash-lite)": {"efforts": ("minimal", *_THREE)},
}
_ON_BEDROCK: dict[str, Changes] = {
    r"nova-(micro|lite|pro)": {"max_output_tokens": 10000, "json_schemas": False},
    r"nova-micro|llama3-[13]|gpt-oss|deepseek|palmyra": {"images": False},
    r"llama": {"max_output_tokens": 8192, "forced_calls": False, "json_schemas": False},
}
_SKIP_SIGNATURE = "skip_thought_signature_validator"

VENDORS: Vendor = {
    "chat": Profile(
        output_limit="max_completion_tokens",
        document_links=False,
        stops=4,
        by_model=_GPT | _GPT_IN_CHAT,
    ),
    "responses": Profile(
        output_limit="max_output_tokens",
        call_id=r".{1,64}",
        least_limit=16,
        any_document=True,
        stops=0,
        by_model=_GPT | _GPT_IN_RESPONSES,
    ),
    "messages": Profile(
        efforts=_FIVE,
        max_output_tokens=128000,
        call_id=r"[a-zA-Z0-9_-]+",
        default_limit=32000,
        hints=False,
        text_documents=True,
        any_image=False,
        blank_stops=False,
        late_system=False,
        by_model=_CLAUDE,
    ),
    "gemini": Profile(
        efforts=(),
        max_output_tokens=65536,
        hints=False,
        stops=5,
        any_document=True,
        signature_filler=_SKIP_SIGNATURE,
        by_model=_GEMINI,
    ),
    "converse": Profile(
        efforts=(),
        max_output_tokens=8192,
        call_id=r"[a-zA-Z0-9_.:-]{1,64}",
        hints=False,
        any_image=False,
        any_document=True,
        stops=0,
        heeds_none=False,
        by_model=_CLAUDE | _ON_BEDROCK,
    ),
}
"""Each format's own vendor, whose rules hold wherever a preset has none."""

OPENROUTER: Vendor = {
    "chat": Profile(stops=4, by_model=_CLAUDE),
    "responses": replace(VENDORS["responses"], by_model=_CLAUDE),
    "messages": VENDORS["messages"],
}

_CODEX_ONLY = (
    *("agent_message", "additional_tools", "namespace", "tool_search(_call|_output)?"),
    "configuration_update",
)
_OPENAIS_TOOLS = "((local_)?shell|apply_patch)(_call)?"
_CLAUDE_ONLY = ("tool_addition", "tool_removal", r"(bash|text_editor|memory)_\d+")
_CUSTOM = "custom(_tool_call)?"
_HOSTED = (r"web_(search|fetch)(_preview)?(_[\d_]+)?", "file_search")


def _compatible(*, own: Mapping[str, Changes] | None = None, **changes: Any) -> Vendor:
    """The part of each format that other vendors and chat templates agree on, with `changes`."""
    common = {"efforts": (), "documents": False, "hints": False, "by_model": _GPT_OSS}
    formats: dict[str, Changes] = {
        "chat": {
            "output_limit": "max_tokens",
            "parses_arguments": True,
            "late_system": False,
            "lacks": (_CUSTOM,),
            "functions": False,
        },
        "responses": {"lacks": (*_CODEX_ONLY, _CUSTOM, _OPENAIS_TOOLS, *_HOSTED)},
        "messages": {"lacks": (*_CLAUDE_ONLY, *_HOSTED)},
    }
    return {
        api: replace(VENDORS[api], **{**common, **usual, **changes, **(own or {}).get(api, {})})
        for api, usual in formats.items()
    }


_OLD_LIMIT_ONLY = frozenset({"max_completion_tokens"})
_OPENAI_ONLY = frozenset(
    {"store", "safety_identifier", "verbosity", "prompt_cache_options", "prompt_cache_retention"}
)

GEMINI = _compatible(
    known=True,
    efforts=_THREE,
    max_output_tokens=65536,
    named_results=True,
    signature_filler=_SKIP_SIGNATURE,
    refuses=_OPENAI_ONLY | {"parallel_tool_calls", "prompt_cache_key"},
    by_model={r"gemini-2\.5-flash": {"efforts": ("none", *_THREE)}},
)
DEEPSEEK = _compatible(
    known=True,
    efforts=_FIVE,
    max_output_tokens=384000,
    images=False,
    thinking_switch=True,
    reasoning_filler=".",
    by_model={
        r"^deepseek-flash|vision": {"images": True},
        r"^deepseek-(chat|reasoner)": {"efforts": (), "thinking_switch": False},
        r"^deepseek-chat": {"max_output_tokens": 8192},
        r"^deepseek-reasoner": {"max_output_tokens": 65536, "forced_calls": False},
    },
    own={
        "chat": {
            "json_schemas": False,
            "refuses": _OLD_LIMIT_ONLY,
            "lacks": (_CUSTOM, "developer"),
        },
        "responses": {
            "efforts": ("none", *_FIVE),
            "thinking_switch": False,
            "forced_calls": False,
            "calls_last": True,
            "lacks": (*_CODEX_ONLY, _OPENAIS_TOOLS, "file_search"),
        },
        "messages": {"json_schemas": False, "lacks": _CLAUDE_ONLY},
    },
)
_ON_GROQ: dict[str, Changes] = {
    r"llama-3\.[13]|kimi-k2|qwen3-32b|minimax": _TEXT_ONLY,
    r"llama-3\.[13]": {"max_output_tokens": 32768},
    r"llama-3\.1-8b|minimax|muse": {"max_output_tokens": 131072},
    r"kimi|qwen": {"max_output_tokens": 16384},
    r"qwen3-32b": {"max_output_tokens": 40960},
    r"gpt-oss": {**_GPT_OSS["gpt-oss"], "max_output_tokens": 65536},
}
GROQ = _compatible(
    known=True,
    max_output_tokens=8192,
    default_limit=32000,
    by_model=_ON_GROQ,
    own={
        "chat": {
            "output_limit": "max_completion_tokens",
            "functions": True,
            "by_model": _ON_GROQ | {r"qwen3": {"efforts": ("none", "default")}},
        }
    },
)
MISTRAL = _compatible(
    known=True,
    max_output_tokens=32768,
    documents=True,
    document_part="document_url",
    document_links=True,
    call_id=r"[a-zA-Z0-9]{9}",
    minted_id_length=9,
    refuses=_OLD_LIMIT_ONLY | _OPENAI_ONLY | {"user", "seed", "stream_options"},
    lacks=(_CUSTOM, "developer", "file"),
    after_results="Understood.",
    user_last=True,
    by_model={
        r"codestral|devstral|nemo": {"images": False},
        r"^m(ag)?istral-(small|medium)-latest": {"efforts": ("none", "high")},
    },
)
OLLAMA = _compatible(
    forced_calls=False, heeds_none=False, refuses=_OLD_LIMIT_ONLY, cuts_prompts=True
)
LLAMACPP = _compatible(named_calls=False, ignores_hosted=True)
VLLM = _compatible(max_output_tokens=8192, limit_in_context=True)
