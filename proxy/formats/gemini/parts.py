"""Reading Gemini's objects, whose keys may be in camelCase or in snake_case."""

import re
from collections import Counter
from functools import lru_cache
from itertools import product
from typing import Any

from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import Json, members, string

SKIP_SIGNATURE = "skip_thought_signature_validator"
"""What Google takes in place of the signature of a call that it did not make."""


@lru_cache(maxsize=256)
def snake(name: str) -> str:
    return re.sub(r"[A-Z]", lambda found: f"_{found[0].lower()}", name)


def camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name) if "_" in name else name


def spellings(*path: str) -> tuple[str, ...]:
    return tuple(map(".".join, product(*((name, snake(name)) for name in path))))


def pick(holder: object, name: str) -> Any:
    holder = members(holder)
    return holder[name] if name in holder else holder.get(snake(name))


def field(request: Request, name: str) -> Any:
    return json.field(request.fields, name if name in request.fields else snake(name))


def listed(value: object) -> list[Json]:
    """One object may stand for a list of one."""
    return [members(each) for each in (value if isinstance(value, list) else [value]) if each]


def parts_of(content: object) -> list[Json]:
    return listed(members(content).get("parts"))


def words(content: object) -> str:
    return "".join(string(it.get("text")) for it in parts_of(content) if not it.get("thought"))


class CallNames:
    """A call need have no id. It is then known by its tool, and its place among that tool's."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def of(self, call: object) -> str:
        self._seen[name := string(members(call).get("name"))] += 1
        return f"{name}#{self._seen[name]}"
