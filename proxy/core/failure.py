"""What can go wrong: as a provider says it, as the proxy judges it, and as the client hears it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class FailureKind(StrEnum):
    CONNECTION = "connection"
    SERVER = "server"
    MALFORMED = "malformed"
    RATE_LIMITED = "rate_limited"
    TIMEOUT = "timeout"
    ACCOUNT = "account"
    CONTEXT = "context"
    REQUEST = "request"
    FILTERED = "filtered"


FINAL_KINDS = (FailureKind.REQUEST, FailureKind.FILTERED)
"""These end a request, unless its route says otherwise."""


@dataclass(frozen=True, slots=True)
class ProviderError:
    """A provider's own account of an error, whatever shape it came in."""

    message: str
    status: int | None = None
    """The HTTP status or, for an error inside a 200, the status that it names."""
    codes: tuple[str, ...] = ()
    """Every code, type and reason that it gave, the most specific first."""
    retry_after: float | None = None
    body: bytes = b""
    """The body of an HTTP error."""
    event: bytes = b""
    """The JSON of an error inside a 200."""


@dataclass(frozen=True, slots=True)
class Failure:
    """Why one attempt failed."""

    kind: FailureKind
    message: str
    status: int = 502
    """What the client gets if this failure is the one reported."""
    code: str = ""
    wait: float = 0.0
    """How long the target asked to be left alone. Infinite if no wait would help."""
    callers_key: bool = False
    """The provider refused the caller's own credential."""
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    replied: int | None = None
    """The provider's own HTTP status, if it gave an error."""


@dataclass(eq=False)
class ProxyError(Exception):
    """Ends a request. The client gets it in its own format, as a status or as an event."""

    status: int
    code: str
    message: str
    retryable: bool = False
    """Whether sending the request again could help."""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    """A provider's error body, to pass on if it is already in the client's format."""
    final_error: bool = False
    """Whether it must take the form on which an agent ends its run."""

    def __str__(self) -> str:
        return self.message


def bad_request(message: str) -> ProxyError:
    return ProxyError(400, "invalid_request", message)


def overloaded(message: str) -> ProxyError:
    """The proxy itself is out of room. That is never a target's failure."""
    return ProxyError(503, "proxy_overloaded", message, True, {"retry-after": "1"})
