"""backstay: a reverse proxy for LLM APIs.

The names in `__all__` are the whole public Python API. Everything else may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from proxy.app import create_app
    from proxy.config import Config, ConfigError, load_config
    from proxy.core.hooks import Event, HookRequest, ToolCall

__all__ = ["Config", "ConfigError", "Event", "HookRequest", "ToolCall", "create_app", "load_config"]

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    **dict.fromkeys(("Config", "ConfigError", "load_config"), "config"),
    **dict.fromkeys(("Event", "HookRequest", "ToolCall"), "core.hooks"),
    "create_app": "app",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
