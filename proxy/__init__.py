"""backstay: a reverse proxy for LLM APIs.

The names in `__all__` are the whole public Python API. Everything else may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from proxy.app import create_app
    from proxy.config import Config, ConfigError, load_config

__all__ = ["Config", "ConfigError", "create_app", "load_config"]

# Imported on first use, so that the command line starts quickly.
_HOMES = {"Config": "config", "ConfigError": "config", "create_app": "app", "load_config": "config"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
