"""What each wire format provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec import Raw

from proxy.core.failure import ProviderError, ProxyError
from proxy.core.request import Request
from proxy.core.stream import Finish, Frame, PartDelta, StreamEvent
from proxy.core.usage import Usage

Json = dict[str, Any]

MOST_PARTS = 16_384
"""In one streamed answer."""


class MalformedError(Exception):
    """A provider's reply makes no sense in its format."""


WRONG_SHAPE = (AttributeError, KeyError, TypeError)
"""What valid JSON of the wrong shape raises in a decoder."""


def not_json(what: str, error: ValueError) -> MalformedError:
    too_deep = isinstance(error.__context__, RecursionError)
    return MalformedError(f"{what} is {'nested too deeply' if too_deep else 'not JSON'}")


class CallNormalizer(Protocol):
    """Puts right the calls of one provider stream, ahead of its decoder.

    The frames that it takes and gives have no events yet. Either method may raise MalformedError.
    """

    kept: int
    """How many characters it has taken into its memory."""
    has_calls: bool
    """Until it has met a call, it need not be shown pieces of text."""

    def feed(self, frame: Frame) -> list[Frame]:
        """The frames that can go on now. Those of a well-formed stream keep their bytes."""

    def flush(self) -> list[Frame]:
        """What is left at the end marker."""


class Unchanged:
    """The normalizer of a format whose calls need none."""

    kept, has_calls = 0, False

    def feed(self, frame: Frame) -> list[Frame]:
        return [frame]

    def flush(self) -> list[Frame]:
        return []


class Decoder(Protocol):
    """Reads one provider stream."""

    def decode(self, payload: Json) -> list[StreamEvent]:
        """What one event means."""

    def piece(self, payload: Json) -> PartDelta | None:
        """A short cut for nearly every event: more of an open text or thought, and nothing else.

        Any other event leaves it unchanged, and is for `decode`.
        """

    def conclude(self, trusted: bool) -> list[Frame]:
        """What finishes a stream whose end marker came first, or nothing if it was cut short."""


class Encoder(Protocol):
    """Writes one client stream, and so knows what the client has seen."""

    def forward(self, frame: Frame) -> bytes:
        """A provider's event, altered only to agree with what the proxy itself has sent."""

    def heartbeat(self) -> bytes:
        """An event that agents count as life, or nothing where no such event can go."""

    def error(self, error: ProxyError) -> bytes:
        """The last events of a failed stream. They never close a half-sent tool call."""


class Extender(Protocol):
    """Adds another target's text to a client's stream that is under way, and then ends it."""

    def __init__(self, request: Request) -> None: ...

    @staticmethod
    def is_plain_text(request: Request) -> bool:
        """False if it asks for tools or other media in a way that is the format's own."""

    @staticmethod
    def message(message: Json) -> Json:
        """A `role` and its `content`, as an item of the history."""

    def watch(self, payload: Json) -> None:
        """Is shown each event of the first answer."""

    def text(self, text: str) -> list[Frame]: ...

    def finish(self, finish: Finish, payload: Json, usage: Usage) -> list[Frame]: ...


@dataclass(frozen=True, slots=True)
class Results:
    """Where a format's history keeps tool calls and their results."""

    history: str
    calls_in: Callable[[Json], list[str]]
    answers_in: Callable[[Json], list[str]]
    supply: Callable[[list[Raw], int, list[str], str], None]
    """Adds to a history, for calls of the item at a position, results with this text."""


def count(value: object) -> int:
    """A token count or an index, which providers also send as null."""
    return value if type(value) is int and 0 <= value < 2**53 else 0


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def members(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    return [members(each) for each in value] if isinstance(value, list) else []


def after_usage(used: Usage | None, error: ProviderError) -> list[StreamEvent]:
    """An answer that failed is billed too, and nothing is read past an error."""
    return [used, error] if used else [error]


def retry_advice(error: ProxyError) -> str:
    """The message of an in-stream error. opencode decides on a retry from its wording."""
    return f"{error.message} (try again later)" if error.retryable else error.message
