"""The settings that send opencode's providers to the proxy, and turn off those that it cannot."""

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from proxy.cli.run.settings import block, parse, read

_BUILT_IN = {
    "anthropic": ("messages", "ANTHROPIC_API_KEY"),
    "openai": ("responses", "OPENAI_API_KEY"),
    "google": ("gemini", "GEMINI_API_KEY"),
    "openrouter": ("chat", "OPENROUTER_API_KEY"),
}
_OUR_MODEL = re.compile(r"(?:--model=)?backstay/(.+)")


def config(words: Sequence[str], url: str, key: str, forwarded: Collection[str]) -> str:
    """For OPENCODE_CONFIG_CONTENT, which outranks the user's files."""
    given, files = parse(os.environ.get("OPENCODE_CONFIG_CONTENT", "")), [*_files()]
    theirs = [name for settings in (*files, given) for name in block(settings, "provider")]
    names = [*theirs, *_built_in_used(json.dumps([words, given, files]))] or [*_BUILT_IN]
    for model in filter(None, map(_OUR_MODEL.fullmatch, words)):
        block(given, "provider", "backstay", "models", model[1])
        if "backstay" not in names:
            given["provider"]["backstay"]["npm"] = "@ai-sdk/openai-compatible"
            names.append("backstay")
    for name in names:
        api, _ = _BUILT_IN.get(name, ("chat", ""))
        options = block(given, "provider", name, "options")
        options["baseURL"] = url + ("/v1beta" if api == "gemini" else "/v1")
        block(options, "headers")["x-backstay-key"] = key
        if api not in forwarded:
            options["apiKey"] = key
    return json.dumps({**given, "enabled_providers": [*given["provider"]]})


def _built_in_used(text: str) -> list[str]:
    """Only these, since with any other opencode might choose another default model."""
    logins = read(_folder("XDG_DATA_HOME", ".local/share") / "auth.json")
    return [
        name
        for name, (_, variable) in _BUILT_IN.items()
        if variable in os.environ or name in logins or re.search(rf'[\s"=]{name}/', text)
    ]


def _files() -> Iterator[dict[str, Any]]:
    usual, project = _folder("XDG_CONFIG_HOME", ".config"), [Path.cwd(), *Path.cwd().parents]
    folders = [usual, *project, *(each / ".opencode" for each in (Path.home(), *project))]
    folders.append(Path(os.environ.get("OPENCODE_CONFIG_DIR") or usual))
    paths = [each / f"opencode.{suffix}" for each in folders for suffix in ("json", "jsonc")]
    return map(read, (*paths, usual / "config.json", Path(os.environ.get("OPENCODE_CONFIG", ""))))


def _folder(variable: str, in_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / in_home) / "opencode"
