"""What a request asks for, in no format's terms.

A long history makes thousands of these, so they are msgspec structs. None is ever part of a
cycle, so the commonest are kept from the garbage collector.
"""

from enum import StrEnum
from typing import Any, Literal

from msgspec import Raw, Struct

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
"""How hard a model may be asked to think, from the least."""

Role = Literal["system", "user", "assistant"]


class Media(Struct, frozen=True):
    kind: Literal["image", "document"]
    url: str
    """A link, or a `data:` URL."""
    name: str | None = None
    detail: str | None = None


Content = str | Media


Result = list[Content] | Raw
"""Results are most of an agent's history, so a long text stays the JSON string that it came as."""


class Thought(Struct, frozen=True):
    """Earlier reasoning, with the state that lets its owner take it up again."""

    text: str
    opaque_state: str


class HistoryCall(Struct, gc=False):
    """A tool call with its result, so that no format's encoder can part the two."""

    id: str
    name: str
    arguments: str
    namespace: str | None = None
    result: Result = []
    failed: bool = False


Part = Content | Thought | HistoryCall


class Message(Struct, frozen=True, gc=False):
    role: Role
    parts: list[Part]
    """Only the assistant has thoughts and calls, and only the user has media."""

    @property
    def content(self) -> list[Content]:
        return [part for part in self.parts if isinstance(part, Content)]

    @property
    def text(self) -> str:
        return "\n\n".join([part for part in self.parts if isinstance(part, str)])


class ToolKind(StrEnum):
    FUNCTION = "function"
    CUSTOM = "custom"
    """It takes free text, which is translated as the one argument of a function."""
    SEARCH = "search"
    """The client's own search for more tools."""
    BUILTIN = "builtin"
    """One of OpenAI's, whose calls are items of a type of its own."""

    @property
    def streams(self) -> bool:
        """Whether a call's input is text that comes in pieces, and not an object."""
        return self in (ToolKind.FUNCTION, ToolKind.CUSTOM)


class Tool(Struct, frozen=True):
    name: str
    description: str | None = None
    schema: dict[str, Any] | None = None
    strict: bool | None = None
    namespace: str | None = None
    kind: ToolKind = ToolKind.FUNCTION


ToolChoice = Literal["auto", "none", "required"] | Tool


class Output(Struct, frozen=True):
    """The answer must be JSON, and follow the schema if there is one."""

    schema: dict[str, Any] | None = None
    name: str | None = None
    description: str | None = None
    strict: bool | None = None


class Prompt(Struct, frozen=True, kw_only=True):
    system: list[str] = []
    messages: list[Message]
    """No two neighbours share a role, unless tool results come between them."""
    has_media: bool = False
    tools: list[Tool] = []
    tool_choice: ToolChoice = "auto"
    parallel_calls: bool = True
    output: Output | None = None
    limit: int | None = None
    stops: list[str] = []
    effort: str | None = None
    no_thinking: bool = False
    """Whether thinking was turned off, in a format where that is no effort."""
    show_reasoning: bool = False
    settings: dict[str, Any] = {}
    """Sampling settings and hints, under OpenAI's names. Any may be dropped."""
    dropped: frozenset[str] = frozenset()
    """What the request held that no other format can."""
