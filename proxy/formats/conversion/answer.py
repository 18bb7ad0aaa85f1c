"""A translated answer in no format's terms, and what a format must do to encode one."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar, Protocol

from proxy.core.prompt import Tool
from proxy.core.request import Request
from proxy.core.stream import Finish, PartKind
from proxy.core.usage import Usage
from proxy.formats import finishes
from proxy.formats.base import Json, MalformedError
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
        incomplete continuation
    """,
}
_STOPS = {reason: stop for stop, reasons in _REASONS.items() for reason in reasons.split()}


def stop_for(finish: Finish) -> Stop:
    """In any format, since gateways pass on their vendors' words. Raises MalformedError."""
    if finishes.is_filtered(finish):
        return Stop.FILTER
    # Gemini adds a detail after a colon.
    if stop := _STOPS.get((finish.reason or "stop").partition(":")[0].lower()):
        return Stop.SEQUENCE if stop is Stop.END and finish.sequence else stop
    raise MalformedError(f"the answer stopped for the reason {quoted(finish.reason)}")


@dataclass(slots=True)
class Ending:
    """How an answer ended."""

    stop: Stop = Stop.END
    sequence: str | None = None
    usage: Usage = field(default_factory=Usage)


class PartState(Enum):
    """Where a part is in the client's stream. It goes through these in order."""

    QUEUED = auto()
    OPEN = auto()
    CLOSED = auto()


@dataclass(slots=True, eq=False)
class OutputPart:
    """One part of the answer: a run of text or of reasoning, or a call."""

    kind: PartKind
    source: int | None
    """Its index in the target's stream."""
    tool: Tool = field(default_factory=lambda: Tool(""))
    call_id: str = ""
    pieces: list[str] = field(default_factory=list)
    wrapped_state: str = ""
    refuses: bool = False
    """Whether this text is a refusal."""
    complete: bool = False
    """Whether the target has sent all of it."""
    state: PartState = PartState.QUEUED
    index: int = -1
    """Its place in the client's stream, once it is open."""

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


class ResponseEncoder(Protocol):
    """Gives an answer as a provider of the client's format would. One part is open at a time."""

    takes_broken_arguments: ClassVar[bool]
    """Whether arguments are a string here, which can be passed on whatever it holds."""
    takes_blank_text: ClassVar[bool]
    """Whether the format's vendor takes a part of mere whitespace back in a history."""
    repeats_text: ClassVar[bool]
    """Whether a stream says the text again, so that it must be kept."""

    def __init__(self, meta: ResponseMeta) -> None: ...

    def start(self, usage: Usage) -> list[Json]: ...

    def open(self, part: OutputPart) -> list[Json]: ...

    def piece(self, part: OutputPart, text: str) -> Json:
        """Empty if the format has no event for it."""

    def close(self, part: OutputPart) -> list[Json]: ...

    def finish(self, parts: list[OutputPart], ending: Ending) -> list[Json]: ...

    def whole(self, parts: list[OutputPart], ending: Ending) -> Json:
        """The unstreamed body. Here and in `finish`, the parts are those that were closed."""
