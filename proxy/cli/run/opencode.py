"""The settings that send all of opencode's providers to the proxy, and turn off the rest."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

_BUILT_IN = {
    "anthropic": ("messages", "ANTHROPIC_API_KEY"),
    "openai": ("responses", "OPENAI_API_KEY"),
    "google": ("gemini", "GEMINI_API_KEY"),
    "openrouter": ("chat", "OPENROUTER_API_KEY"),
}
_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")
_OUR_MODEL = re.compile(r"(?:--model=)?backstay/(.+)")


def config(
    words: Sequence[str],
    variables: Mapping[str, str],
    url: str,
    key: str,
    forwarded: Collection[str],
) -> str:
    """For OPENCODE_CONFIG_CONTENT, which outranks the user's files."""
    given = _parsed(variables.get("OPENCODE_CONFIG_CONTENT", ""))
    providers = _block(given, "provider")
    for settings in _files(variables):
        for name in _block(settings, "provider"):
            _block(providers, name)
    for model in filter(None, map(_OUR_MODEL.fullmatch, words)):
        ours = _block(providers, "backstay")
        ours.setdefault("npm", "@ai-sdk/openai-compatible")
        _block(_block(ours, "models"), model[1])
    for name in [*_BUILT_IN]:
        _block(providers, name)
    for name in providers:
        api, _ = _BUILT_IN.get(name, ("chat", ""))
        options = _block(_block(providers, name), "options")
        options["baseURL"] = url + ("/v1beta" if api == "gemini" else "/v1")
        _block(options, "headers")["x-backstay-key"] = key
        if api not in forwarded:
            options["apiKey"] = key
    return json.dumps({**given, "enabled_providers": [*providers]})


def _files(variables: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    home, project = Path.home(), [Path.cwd(), *Path.cwd().parents]
    usual = Path(variables.get("XDG_CONFIG_HOME") or home / ".config") / "opencode"
    folders = [usual, *project, *(each / ".opencode" for each in (home, *project))]
    folders.append(Path(variables.get("OPENCODE_CONFIG_DIR") or usual))
    paths = [each / f"opencode.{suffix}" for each in folders for suffix in ("json", "jsonc")]
    for path in (*paths, usual / "config.json", Path(variables.get("OPENCODE_CONFIG", ""))):
        with suppress(OSError, ValueError):
            yield _parsed(path.read_text("utf-8-sig"))


def _parsed(text: str) -> dict[str, Any]:
    """JSON with comments. A provider in what cannot be read stays off, and so is never a detour."""
    with suppress(ValueError):
        if isinstance(data := json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))), dict):
            return data
    return {}


def _block(settings: dict[str, Any], key: str) -> dict[str, Any]:
    block = settings.get(key)
    settings[key] = block = block if isinstance(block, dict) else {}
    return block
