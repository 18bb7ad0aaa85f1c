"""One vocabulary for the streams of every format.

These are built for each event of each stream, so they are msgspec structs: a frozen dataclass
costs several times as much to make.
"""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from proxy.core.failure import ProviderError
from proxy.core.usage import Usage


class PartKind(StrEnum):
    TEXT = "text"
    REASONING = "reasoning"
    TOOL_CALL = "tool_call"
    """A call for the client to run."""
    OTHER = "other"
    """Audio, a tool that the provider runs itself, or something newer than this code."""


class Start(Struct, frozen=True):
    """The opening, which a client must get exactly once."""


class PartStart(Struct, frozen=True):
    index: int
    kind: PartKind
    call_id: str = ""
    name: str = ""


class PartDelta(Struct, frozen=True, gc=False):
    """A piece of content. `text` is empty where the piece is not text, such as a signature."""

    index: int
    kind: PartKind
    text: str = ""
    refusal: bool = False
    """Whether these are the words with which the model declines."""


class PartEnd(Struct, frozen=True):
    index: int
    final: bool = True
    """False for a text that the next part may go on with."""


class PartJoin(Struct, frozen=True):
    """This text goes on with the one before it, since a citation has cut a sentence."""

    index: int


class OpaqueState(Struct, frozen=True):
    """What a target wants back with the reasoning at `index`, or by itself if that is None.

    Gathering it takes memory, so a decoder gives it only on request.
    """

    index: int | None
    native: dict[str, Any]


class Untranslatable(Struct, frozen=True):
    """The answer has something that only its own format can hold, such as citations."""

    name: str


class Runnable(Struct, frozen=True):
    """An agent that gets this frame runs a call, without waiting for the rest of the answer."""


class Progress(Struct, frozen=True):
    """The provider is at work, with nothing to show yet."""


class Finish(Struct, frozen=True):
    """The answer is complete, whatever happens to the connection now."""

    reason: str
    cause: str = ""
    """What the provider gives beside the reason, such as a vendor's own word behind a gateway."""
    sequence: str = ""
    """The stop sequence that ended it."""
    explanation: str = ""
    """Why the model declined."""


class End(Struct, frozen=True):
    """The format's end marker."""


StreamEvent = (
    Start
    | PartStart
    | PartDelta
    | PartEnd
    | PartJoin
    | OpaqueState
    | Untranslatable
    | Runnable
    | Progress
    | Usage
    | Finish
    | End
    | ProviderError
)


SMALLEST_FRAME = 64
"""The bytes that a held frame counts for at least."""


class Frame(Struct, frozen=True):
    """One server-sent event: as it arrived, what it means, and its decoded JSON."""

    raw: bytes
    events: list[StreamEvent] = []
    payload: dict[str, Any] = {}


def is_content(event: StreamEvent) -> bool:
    """Whether sending this commits the request to its target, before the answer is whole."""
    if type(event) is PartStart:
        return event.kind in (PartKind.TOOL_CALL, PartKind.OTHER)
    return type(event) is PartDelta
