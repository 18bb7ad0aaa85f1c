"""A client's request, parsed no further than the proxy needs, and the endpoint that it is for."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Raw, Struct
from multidict import CIMultiDictProxy

PROBE_TEXT = "Say OK."
PROBE_TOKENS = 16

Pieces = tuple[bytes | memoryview, ...]


@dataclass(frozen=True, slots=True)
class Extra:
    """What sets apart an endpoint that a route must open. Its replies are passed on as they are."""

    group: str
    """As a route's `endpoints` names it."""
    apis: tuple[str, ...]
    """A provider that speaks any of these formats may have it."""
    makes: Literal["", "text", "image", "audio"] = ""
    tokens: Literal["always", "maybe", "never"] = "maybe"
    """Whether it is sold by the token. For most, that depends on the model."""
    uncounted_formats: tuple[str, ...] = ()
    """With these as its `response_format`, no tokens are reported."""
    takes_files: bool = False
    only_json: bool = True
    default_model: str = ""
    """What a request with no `model` is routed as."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A provider path that the proxy relays."""

    path: str
    """With `{model}` where the model is named here, and not in the body."""
    api: str
    """The name of its format."""
    generates: bool = False
    """Whether it returns a model's answer. Only those are translated, hedged and rescued."""
    answer_field: str = ""
    """For the others, a field that every true reply has."""

    embeds: bool = False
    counts_tokens: bool = False
    probes: tuple[dict[str, Any], ...] = field(default=(), compare=False)
    """Small bodies, less `model`, that show it to work. Each is tried if the last is refused."""
    stream_path: str = ""
    """Where a stream is asked for by another path, and not in the body."""
    extra: Extra | None = None
    names_model: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "names_model", "{model}" in self.path)

    def api_among(self, formats: Container[str]) -> str:
        """The format under which a provider of these has it, or nothing."""
        apis = self.extra.apis if self.extra else (self.api,)
        return next((api for api in apis if api in formats), "")

    def address(self, model: str, stream: bool) -> str:
        """`model` is already percent-encoded."""
        return ((stream and self.stream_path) or self.path).format(model=model)


class Caller(Struct, frozen=True):
    """Who is asking, and what they sent beside the body."""

    headers: CIMultiDictProxy[str]
    query: Mapping[str, str]
    credentials: Mapping[str, str]
    """The headers that hold the caller's own provider key. A client key is never among them."""
    client: str | None = None
    routes: tuple[str, ...] | None = None
    form_type: str = ""
    """That of the request which goes out for them."""
    key: bytes | None = None
    """The digest of the client's key, if that was made at run time."""

    def may_use(self, route: str) -> bool:
        return self.routes is None or route in self.routes


@dataclass(frozen=True, slots=True)
class Request:
    endpoint: Endpoint
    data: bytes | Pieces
    """The body. One that is only to be sent may be in pieces, so that its history is not copied."""
    fields: Mapping[str, Raw]
    """The top-level fields, each still the bytes that the client wrote."""
    model: str
    stream: bool
    beta: bool = False
    """Whether it came with its format's header for beta features."""
    form_type: str = ""
    """The content type of a body that is a multipart form. `fields` has its parts as JSON."""

    @property
    def body(self) -> bytes:
        return self.data if isinstance(self.data, bytes) else b"".join(self.data)

    @property
    def size(self) -> int:
        return len(self.data) if isinstance(self.data, bytes) else sum(map(len, self.data))


@dataclass(frozen=True, slots=True)
class Conversation:
    """How a conversation began, which is the same in each of its requests."""

    system: str
    first_message: str
    answered: bool
    """Whether the history holds anything from the assistant yet."""
    sequel: tuple[str, ...] = field(default=(), compare=False)
    """Its next few messages from there on, as far as it has got."""
