"""The steps of a script, each the response to one request, and the record of a request."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

Fault = Literal["hang", "close", "reset", "error", "garbage", "done", "abort", "empty"]
Ending = Literal["end", "hang", "reset"]

INPUT_TOKENS = 10


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call. It streams as two pieces, so that a fault can land in the middle of it.

    Gemini sends a call whole, with the second piece.
    """

    name: str
    arguments: Mapping[str, Any] | str
    """An object, or a string that is sent as it is."""
    id: str | None = None
    custom: bool = False
    """Whether the tool takes free text. Only OpenAI's formats have such tools."""
    signed: bool = False
    """Whether it has a thought signature in chat, as Gemini's calls do."""


@dataclass(frozen=True, slots=True)
class Answer:
    """What the model says: its reasoning, then its text, then its calls.

    A string streams one word a piece, and a list streams as exactly those pieces.
    """

    text: str | Sequence[str] | None = None
    """None stands for "This answer comes from NAME today."; "" for no text."""
    reasoning: str | Sequence[str] | None = None
    calls: Sequence[Call] = ()
    at_limit: bool = False
    """Whether its finish reason is that it ran out of output tokens."""


@dataclass(frozen=True, slots=True)
class Reply:
    """A 200 with an answer, healthy unless it has a `fault`.

    A stream opens at once and waits `delay` seconds. Once `after` pieces are out (or all of them,
    if there are fewer) it waits for `gate`, and then the fault happens. An unstreamed reply waits
    for `delay` and `gate` before its headers.

    | fault   | streamed                           | unstreamed                     |
    | ------- | ---------------------------------- | ------------------------------ |
    | hang    | silence until the peer leaves      | half the body, then the same   |
    | close   | a clean end with no finish         | half the body, then the same   |
    | reset   | a TCP reset                        | half the body, then the same   |
    | error   | the format's overloaded event      | that error as the 200's body   |
    | garbage | an event that is not JSON          | a body that is not JSON        |
    | done    | the end marker, no finish reason   | the answer, no finish reason   |
    | abort   | a finish that reports a failure    | the answer, with that finish   |
    | empty   | a finish with no content or usage  | the same                       |

    In Bedrock's streams, garbage is a frame with a wrong checksum and the end marker of Converse
    is its metadata. Gemini and speech have no end marker.
    """

    answer: Answer = Answer()
    delay: float = 0
    pace: float = 0
    """Seconds between two pieces."""
    fault: Fault | None = None
    after: int = 0
    gate: asyncio.Event | None = None
    placeholders: bool = False
    """Whether each chat delta has empty members for what it does not hold, as some servers' do."""
    input_tokens: int = INPUT_TOKENS
    """What its usage says of the prompt. Each piece of the answer is one output token."""

    def __post_init__(self) -> None:
        if self.fault is not None and self.fault not in get_args(Fault):
            raise ValueError(f"fault must be one of {get_args(Fault)}, not {self.fault!r}")


@dataclass(frozen=True, slots=True)
class Status:
    """An HTTP status with a whole body, by default the format's own error for that status."""

    code: int
    body: dict[str, Any] | list[Any] | str | bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    message: str | None = None
    """Other words for the format's own error, which then has no code."""


# Only their wording tells these from a mistake in the request.
SPENT = Status(400, message="You're out of extra usage.")
OVERFLOW = Status(400, message="input length and `max_tokens` exceed context limit: 9 + 9 > 16")


@dataclass(frozen=True, slots=True)
class Silence:
    """Reads the request and sends nothing, not even headers."""


@dataclass(frozen=True, slots=True)
class Drop:
    """Reads the request and closes the connection with no reply."""

    reset: bool = False


@dataclass(frozen=True, slots=True)
class Raw:
    """Exact bytes, one write for each chunk. An event among the chunks is waited for."""

    chunks: Sequence[bytes | asyncio.Event]
    status: int = 200
    headers: Mapping[str, str] | None = None
    """The content type is that of the format's streams, unless these name another."""
    then: Ending = "end"

    def __post_init__(self) -> None:
        if self.then not in get_args(Ending):
            raise ValueError(f"then must be one of {get_args(Ending)}, not {self.then!r}")


Step = Reply | Status | Silence | Drop | Raw


@dataclass(slots=True, eq=False)
class Seen:
    """A request as it arrived, and how far its reply has come."""

    method: str = field(repr=False)
    path: str
    raw_path: str = field(repr=False)
    """Still percent-encoded."""
    query: Mapping[str, str]
    headers: Mapping[str, str]
    """Names are matched in any case."""
    body: bytes = field(repr=False)
    """After any content encoding is undone."""
    json: Any = field(repr=False)
    """A form's text fields, or None if the body is neither JSON nor a form."""
    peer: tuple[str, int]
    model: str | None = None
    """From the path, or else from the body."""
    stream: bool = False
    """Whether the path or the body asks for a stream."""
    reused: bool = False
    """Whether its connection had carried a request before."""
    sent: int = 0
    """Content pieces, or `Raw` chunks, written so far."""
    done: bool = False
    """Whether the exchange is over, however it ended."""
    abandoned: bool = False
    """Whether the peer left before the reply ended."""
    ended_at: float | None = None
    """By `time.monotonic`, like `started_at`."""
    started_at: float = 0
    step: Step | None = field(default=None, repr=False)
    """The step that answers it."""
