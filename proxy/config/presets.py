"""What is known about each vendor, as data."""

from collections.abc import Mapping
from dataclasses import dataclass

from proxy.model.api import Api


@dataclass(frozen=True, slots=True)
class Preset:
    origin: str | None
    """Scheme, host and port. None where each customer has a host of their own."""
    roots: Mapping[Api, str]
    """The formats spoken, each with the path that its endpoints are under."""
    key_variable: str | None = None
    """Set for a hosted service, which needs a key."""
    url_variable: str | None = None
    """Where there is no origin, the variable that names it when there is no config file."""
    auth_header: str | None = None
    chat_only_under: str | None = None
    """A path under which the other formats are not served."""


def _all_under(root: str) -> dict[Api, str]:
    return dict.fromkeys(Api, root)


def _openai_under(root: str) -> dict[Api, str]:
    return dict.fromkeys((Api.CHAT, Api.RESPONSES), root)


PRESETS: Mapping[str, Preset] = {
    "openai": Preset("https://api.openai.com", _openai_under("/v1"), "OPENAI_API_KEY"),
    "anthropic": Preset("https://api.anthropic.com", {Api.MESSAGES: "/v1"}, "ANTHROPIC_API_KEY"),
    "azure": Preset(
        None,
        _openai_under("/openai/v1"),
        "AZURE_OPENAI_API_KEY",
        url_variable="AZURE_OPENAI_ENDPOINT",
        auth_header="api-key",
        chat_only_under="/openai/deployments/",
    ),
    "openrouter": Preset(
        "https://openrouter.ai",
        _all_under("/api/v1"),
        "OPENROUTER_API_KEY",
        auth_header="authorization",
    ),
    "gemini": Preset(
        "https://generativelanguage.googleapis.com", {Api.CHAT: "/v1beta/openai"}, "GEMINI_API_KEY"
    ),
    "deepseek": Preset(
        "https://api.deepseek.com",
        {**_openai_under("/v1"), Api.MESSAGES: "/anthropic/v1"},
        "DEEPSEEK_API_KEY",
    ),
    "groq": Preset("https://api.groq.com", _openai_under("/openai/v1"), "GROQ_API_KEY"),
    "mistral": Preset("https://api.mistral.ai", {Api.CHAT: "/v1"}, "MISTRAL_API_KEY"),
    "ollama": Preset("http://localhost:11434", _all_under("/v1"), auth_header="authorization"),
    "vllm": Preset("http://localhost:8000", _all_under("/v1"), auth_header="authorization"),
    "llamacpp": Preset("http://localhost:8080", _all_under("/v1"), auth_header="authorization"),
}
