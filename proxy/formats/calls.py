"""Finding the tool calls in what a client is about to get, and putting text in a call's place."""

import json as stdlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from proxy.core.stream import Frame
from proxy.formats import json


@dataclass(slots=True, eq=False)
class SeenCall:
    id: str
    name: str
    namespace: str = ""
    free_text: bool = False
    pieces: list[str] = field(default_factory=list)
    named: bool = True
    """False while more of the name may follow."""
    complete: bool = False
    contradicted: list[str] = field(default_factory=list)
    """What was said of it earlier and then said otherwise. Clients may go by either."""
    version: int = 0
    """Goes up with each change."""
    size: int = 0
    """How many characters of arguments and of earlier names it has taken in."""
    kind: str = ""
    """Its item's type, in the responses format."""
    approval: str = ""
    """The id of its approval, once a rule has matched it."""

    @property
    def tool(self) -> str:
        return f"{self.namespace}.{self.name}" if self.namespace else self.name

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def extend(self, piece: object) -> None:
        if piece:
            self.pieces.append(text := _as_text(piece))
            self.size += len(text)
            self.version += 1

    def rename(self, name: str, namespace: str = "") -> None:
        """The whole name, which a later event may state for the first time, or otherwise."""
        if (name, namespace) != (self.name, self.namespace):
            if self.named:
                self.contradicted.append(self.tool)
                self.size += len(self.tool) + 1
            self.name, self.namespace = name, namespace
            self.version += 1
        self.named = self.named or bool(name)

    def restate(self, whole: object) -> None:
        """The arguments again, all at once, as a later event repeats them."""
        before, now = self.text, _as_text(whole or "")
        if not _same(before, now):
            if before:
                self.contradicted.append(before)
            self.pieces = [now or before]
            self.size += len(self.pieces[0])
            self.version += 1


Denials = Mapping[SeenCall, str]
"""The text that takes each denied call's place."""


class CallEditor(Protocol):
    """Follows one answer. An unstreamed answer is scanned and rewritten as a single payload."""

    def scan(self, payload: dict[str, Any]) -> Sequence[SeenCall]:
        """The calls that a payload holds any part of."""

    def rewrite(self, frame: Frame, calls: Sequence[SeenCall], denials: Denials) -> list[Frame]:
        """A frame without the denied calls. `calls` is what `scan` found in it.

        The text keeps a call's place and index, and the stop reason stays true. Of an unstreamed
        answer, the last frame's payload is sent.
        """


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value).decode()


def _same(one: str, other: str) -> bool:
    """Equal but for layout. Pairs are kept as lists, so that a repeated key is a difference."""
    if one == other:
        return True
    try:
        first, second = (stdlib.loads(it or "{}", object_pairs_hook=tuple) for it in (one, other))
    except (ValueError, RecursionError):
        return False
    return bool(one and first == second)
