"""The vocabulary of an answer on its way back, and the two roles that each format plays in it."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar, Protocol

from proxy.core.prompt import Tool
from proxy.core.request import Request
from proxy.core.stream import Finish, PartKind, StreamEvent
from proxy.core.usage import Usage
from proxy.formats import finishes
from proxy.formats.base import Json, MalformedError
from proxy.formats.conversion.losses import Losses
from proxy.formats.conversion.unfit import quoted


class Stop(Enum):
    END = auto()
    CALLS = auto()
    SEQUENCE = auto()
    LIMIT = auto()
    FILTER = auto()

    @property
    def cut_short(self) -> bool:
        return self in (Stop.LIMIT, Stop.FILTER)


_REASONS = {
    Stop.END: "stop end_turn completed eos eos_token tool_calls tool_use function_call",
    Stop.SEQUENCE: "stop_sequence",
    Stop.LIMIT: """
        length max_tokens max_output_tokens model_length model_context_window_exceeded pause_turn
    """,
}
_STOPS = {reason: stop for stop, reasons in _REASONS.items() for reason in reasons.split()}


def stop_for(finish: Finish) -> Stop:
    """In any format, since gateways pass on their vendors' words. Raises MalformedError."""
    if finishes.is_filtered(finish):
        return Stop.FILTER
    # Gemini adds a detail after a colon.
    if stop := _STOPS.get(finish.reason.partition(":")[0].lower()):
        return stop
    raise MalformedError(f"the answer stopped for the reason {quoted(finish.reason)}")


@dataclass(slots=True)
class Ending:
    """How an answer ended. It is filled in as the facts arrive."""

    stop: Stop = Stop.END
    sequence: str | None = None
    usage: Usage = field(default_factory=Usage)
    reasoning_tokens: int = 0


@dataclass(frozen=True, slots=True)
class State:
    """What a target wants back with the reasoning at `index`, or by itself if that is None."""

    index: int | None
    native: Json


@dataclass(frozen=True, slots=True)
class Refused:
    """A piece of the words with which the model declines."""

    text: str


Heard = StreamEvent | State | Refused


@dataclass(slots=True, eq=False)
class Passage:
    """One part of the answer: a run of text or of reasoning, or a call."""

    kind: PartKind
    source: int | None
    """Its index in the target's stream."""
    tool: Tool = field(default_factory=lambda: Tool(""))
    call_id: str = ""
    pieces: list[str] = field(default_factory=list)
    seal: str = ""
    refuses: bool = False
    """Whether this text is a refusal."""
    index: int = -1
    """Its place in the client's stream, once it has begun."""
    ended: bool = False
    """Whether the target has said all of it."""
    closed: bool = False
    """Whether the client has been told so."""

    @property
    def text(self) -> str:
        return "".join(self.pieces)


@dataclass(frozen=True, slots=True)
class ResponseMeta:
    """What identifies an answer to its client."""

    request: Request
    id: str
    created: int
    model: str


class Listener(Protocol):
    """Reads from a target's answer what the neutral events leave out."""

    def __init__(self, ending: Ending, losses: Losses) -> None: ...

    def is_plain(self, payload: Json) -> bool:
        """Whether an event that decoded to one more piece of text holds nothing else."""

    def hear(self, payload: Json, events: list[StreamEvent]) -> list[Heard]:
        """`payload` is one event or a whole answer, and `events` is what it decoded to."""


class ResponseEncoder(Protocol):
    """Gives an answer as a provider of the client's format would. One passage is open at a time."""

    takes_broken_arguments: ClassVar[bool]
    """Whether arguments are a string here, which can be passed on whatever it holds."""
    takes_blank_text: ClassVar[bool]
    """Whether the format's vendor takes a passage of mere whitespace back in a history."""
    repeats_text: ClassVar[bool]
    """Whether a stream says the text again, so that it must be kept."""

    def __init__(self, heading: ResponseMeta) -> None: ...

    def opening(self, usage: Usage) -> list[Json]: ...

    def begin(self, passage: Passage) -> list[Json]: ...

    def piece(self, passage: Passage, text: str) -> Json: ...

    def close(self, passage: Passage) -> list[Json]: ...

    def finish(self, passages: list[Passage], ending: Ending) -> list[Json]: ...

    def whole(self, passages: list[Passage], ending: Ending) -> Json:
        """The unstreamed body."""
