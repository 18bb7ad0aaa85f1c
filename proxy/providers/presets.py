"""What is known about each vendor, as data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from proxy.providers import names, profiles
from proxy.providers.profiles import Profile, Vendor


@dataclass(frozen=True, slots=True)
class Prefill:
    """What makes a provider go on from a last message that is the assistant's."""

    message: Mapping[str, object] = field(default_factory=dict)
    body: Mapping[str, object] = field(default_factory=dict)
    path: str | None = None


_PLAIN = Prefill()
_PREFIX = {"prefix": True}
_VLLM_PREFILL = Prefill(body={"continue_final_message": True, "add_generation_prompt": False})


@dataclass(frozen=True, slots=True)
class Preset:
    origin: str | None
    """Scheme, host and port. None where each customer has a host of their own."""
    roots: Mapping[str, str]
    """The formats spoken, each with the path that its endpoints are under."""
    key_variable: str | None = None
    """Set for a hosted service, which needs a key."""
    url_variable: str | None = None
    """Where there is no origin, the variable that names it when there is no config file."""
    auth_header: str | None = None
    only_under: Mapping[str, str] = field(default_factory=dict)
    """The paths under which only one of its formats is served."""
    vendor: Vendor | None = None
    """How it differs from each format's own vendor."""
    prefill: Mapping[str, Prefill] | None = None
    """The formats in which it takes a prefill, and how. None where that is not known."""
    spell: Callable[[str, str], str | None] | None = None
    """Gives its own name for a vendor's model, in a region."""
    cloud: str | None = None
    """The extra that signs in to it. Its address depends on a region."""


def _three_under(root: str) -> dict[str, str]:
    return dict.fromkeys(("chat", "responses", "messages"), root)


def _openai_under(root: str) -> dict[str, str]:
    return dict.fromkeys(("chat", "responses"), root)


def _local(port: int, vendor: Vendor) -> Preset:
    origin = f"http://localhost:{port}"
    return Preset(origin, _three_under("/v1"), auth_header="authorization", vendor=vendor)


PRESETS: Mapping[str, Preset] = {
    "openai": Preset("https://api.openai.com", _openai_under("/v1"), "OPENAI_API_KEY", prefill={}),
    "anthropic": Preset("https://api.anthropic.com", {"messages": "/v1"}, "ANTHROPIC_API_KEY"),
    "azure": Preset(
        None,
        _openai_under("/openai/v1"),
        "AZURE_OPENAI_API_KEY",
        url_variable="AZURE_OPENAI_ENDPOINT",
        auth_header="api-key",
        only_under={"/openai/deployments/": "chat"},
        prefill={},
    ),
    "openrouter": Preset(
        "https://openrouter.ai",
        _three_under("/api/v1"),
        "OPENROUTER_API_KEY",
        auth_header="authorization",
        vendor=profiles.OPENROUTER,
        spell=names.on_openrouter,
    ),
    "gemini": Preset(
        "https://generativelanguage.googleapis.com",
        {"chat": "/v1beta/openai"},
        "GEMINI_API_KEY",
        vendor=profiles.GEMINI,
    ),
    "google": Preset(
        "https://generativelanguage.googleapis.com",
        {"gemini": "/v1beta"},
        "GEMINI_API_KEY",
        prefill={},
        spell=names.on_google,
    ),
    "bedrock": Preset(
        None,
        {"messages": "", "converse": ""},
        auth_header="authorization",
        spell=names.on_bedrock,
        cloud="aws",
    ),
    "vertex": Preset(
        None,
        {"messages": "", "gemini": ""},
        auth_header="authorization",
        spell=names.on_vertex,
        cloud="google",
    ),
    "deepseek": Preset(
        "https://api.deepseek.com",
        {**_openai_under("/v1"), "messages": "/anthropic/v1"},
        "DEEPSEEK_API_KEY",
        vendor=profiles.DEEPSEEK,
        prefill={"chat": Prefill(_PREFIX, path="../beta/chat/completions")},
    ),
    "groq": Preset(
        "https://api.groq.com", _openai_under("/openai/v1"), "GROQ_API_KEY", vendor=profiles.GROQ
    ),
    "mistral": Preset(
        "https://api.mistral.ai",
        {"chat": "/v1"},
        "MISTRAL_API_KEY",
        vendor=profiles.MISTRAL,
        prefill={"chat": Prefill(_PREFIX)},
    ),
    "ollama": _local(11434, profiles.OLLAMA),
    "vllm": replace(_local(8000, profiles.VLLM), prefill={"chat": _VLLM_PREFILL}),
    "llamacpp": _local(8080, profiles.LLAMACPP),
}


def vendor_of(preset: str | None) -> Vendor | None:
    return PRESETS[preset].vendor if preset else None


def profile_of(preset: str | None, api: str) -> Profile:
    """The vendor's rules for a format, else those of the format's own vendor, else the usual."""
    return (vendor_of(preset) or {}).get(api) or profiles.VENDORS.get(api) or Profile()


def prefill_of(preset: str | None, api: str) -> Prefill | None:
    """Where nothing is known, the operator's word is taken that a plain one works."""
    known = PRESETS[preset].prefill if preset else None
    return _PLAIN if known is None else known.get(api)
