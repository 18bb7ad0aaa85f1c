"""A call's arguments as they arrive, and what makes two calls the same."""

import json as stdlib
from collections import Counter
from collections.abc import Callable, Hashable
from io import StringIO

from proxy.formats import json
from proxy.formats.base import Json, members

PLACEHOLDER = "{}"
"""The arguments of a call that needs none, which some servers also send ahead of the real ones."""


class Nesting:
    """Tells when JSON that comes in pieces has closed, at a cost that is linear in its length."""

    __slots__ = ("_depth", "_escaped", "_quoted", "begun")

    def __init__(self) -> None:
        self._depth = 0
        self._quoted = self._escaped = self.begun = False

    @property
    def closed(self) -> bool:
        return self.begun and self._depth <= 0 and not self._quoted

    @property
    def open(self) -> bool:
        return self._quoted or self._depth > 0

    def add(self, piece: str) -> None:
        if not piece:
            return
        self.begun = self.begun or not piece.isspace()
        if self._escaped or "\\" in piece:
            piece = piece[self._escaped :].replace("\\\\", "").replace('\\"', "")
            self._escaped = piece.endswith("\\")
        if self._quoted and '"' not in piece:
            return
        stretches = piece.split('"')
        outside = "".join(stretches[self._quoted :: 2])
        self._depth += outside.count("{") + outside.count("[")
        self._depth -= outside.count("}") + outside.count("]")
        self._quoted ^= len(stretches) % 2 == 0


class Arguments(Nesting):
    """The same, with the text. A list of small pieces would take twenty times their size."""

    __slots__ = ("_text", "size")

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self._text = StringIO()
        self.size = 0
        self.add(text)

    @property
    def is_placeholder(self) -> bool:
        return self.size == len(PLACEHOLDER) and self.since(0) == PLACEHOLDER

    def add(self, piece: str) -> None:
        super().add(piece)
        self.size += self._text.write(piece)

    def since(self, offset: int) -> str:
        self._text.seek(min(offset, self.size))
        return self._text.read()


def opens_object(piece: str) -> bool:
    return piece.lstrip().startswith("{")


def as_text(arguments: object) -> str:
    """Some servers send the object itself."""
    if isinstance(arguments, str):
        return arguments
    return json.dumps(arguments).decode() if arguments else ""


def canonical(arguments: object) -> str:
    """Equal for arguments that differ only in layout or in the order of their keys."""
    text = as_text(arguments).strip() or PLACEHOLDER
    try:
        return stdlib.dumps(stdlib.loads(text, parse_float=_exactly), sort_keys=True)
    except (ValueError, RecursionError):
        return text


def drop_doubles(items: object, id_field: str, identity: Callable[[Json], Hashable]) -> bool:
    """Takes out of a list each call that repeats an earlier one, and tells whether one did.

    `identity` is false for what is no call.
    """
    if not isinstance(items, list) or len(items) < 2:
        return False
    ids = [str(members(item).get(id_field) or "") for item in items]
    uses, seen, kept = Counter(ids), set(), []
    for call_id, item in zip(ids, items, strict=True):
        key = call_id and uses[call_id] > 1 and identity(item)
        if not key or key not in seen:
            seen.add(key)
            kept.append(item)
    dropped = len(kept) < len(items)
    items[:] = kept
    return dropped


def _exactly(digits: str) -> list[str | None]:
    """As floats, two long numbers that differ could be equal."""
    return [None, digits]
