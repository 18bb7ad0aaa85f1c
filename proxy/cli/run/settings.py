"""Reading agents' settings files, which are JSON with comments."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")


def read(path: Path) -> dict[str, Any]:
    """Empty if it cannot be read, which the agent will say itself."""
    with suppress(OSError, ValueError):
        return parse(path.read_text("utf-8-sig"))
    return {}


def parse(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(data := json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))), dict):
            return data
    return {}


def block(settings: dict[str, Any], *keys: str) -> dict[str, Any]:
    """It is added if it is not there."""
    for key in keys:
        if not isinstance(settings.get(key), dict):
            settings[key] = {}
        settings = settings[key]
    return settings
