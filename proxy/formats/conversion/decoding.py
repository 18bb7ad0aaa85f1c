"""What the request decoders share: typed JSON with errors that name the place, and the history."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from proxy.core.prompt import Content, HistoryCall, Media, Message, Part, Result, Role
from proxy.core.request import Request
from proxy.core.text import printable, shorten
from proxy.formats import json
from proxy.formats.base import Json, members
from proxy.formats.conversion.editing import given
from proxy.formats.conversion.unfit import UnfitError, quoted

T = TypeVar("T")
Body = TypeVar("Body", bound=Struct)

_UNSET: tuple[object, ...] = (False, [])
_LONG_TEXT = 256
_QUOTE = ord('"')

NULL = Raw(b"null")


class JsonDecoder(Generic[T]):
    """Some JSON in a request, of a known type."""

    def __init__(self, shape: Any) -> None:
        self._decode: Callable[[bytes | Raw], T] = msgspec.json.Decoder(shape).decode

    def read(self, data: bytes | Raw, where: str = "", *at: int) -> T:
        """`at` fills the gaps in `where`, which is seldom needed and so is not built before."""
        try:
            try:
                return self._decode(data)
            except msgspec.ValidationError:
                raise
            except ValueError:
                # Clients send these when they cut a string, and Anthropic refuses them.
                return self._decode(json.without_half_pairs(bytes(data)))
        except ValueError as error:
            what, _, inside = str(error).partition(" - at `$")
            place = (where.format(*at) + inside.rstrip("`")).lstrip(".") or "the top"
            raise UnfitError(f"{shorten(printable(what), 200)} at `{place}`") from None


class BodyDecoder(Generic[Body]):
    """A format's request body: what is read from it, and what makes it untranslatable."""

    def __init__(self, body: type[Body], meaningful: Collection[str]) -> None:
        self._body = JsonDecoder[Body](body)
        self._read = {"model", "stream", *body.__struct_fields__}
        self._meaningful = meaningful

    def parse(self, request: Request) -> tuple[Body, set[str]]:
        """The body, and the names of the fields that are dropped from it."""
        dropped = set()
        for name in request.fields:
            if name not in self._read and (value := json.field(request.fields, name)) is not None:
                if name not in self._meaningful:
                    dropped.add(name)
                elif value not in _UNSET:
                    raise UnfitError(f"`{name}` cannot be translated")
        return self._body.read(request.body), dropped


class HistoryBuilder:
    """Gathers a conversation in order, and gives each call its result."""

    def __init__(self) -> None:
        self.system: list[str] = []
        self.has_media = False
        self._messages: list[Message] = []
        self._role: Role | None = None
        self._open: dict[str, HistoryCall] = {}

    def add(self, role: Role, part: Part) -> None:
        if role == self._role:
            self._messages[-1].parts.append(part)
        elif role == "system" and not self._messages and isinstance(part, str):
            self.system.append(part)
        else:
            self._messages.append(Message(role, [part]))
            self._role = role

    def say(self, role: Role, content: Iterable[Content]) -> None:
        for part in content:
            if not isinstance(part, str):
                if role != "user":
                    raise UnfitError(f"an image or a file from the {role} cannot be translated")
                self.has_media = True
            if part:
                self.add(role, part)

    def call(self, call: HistoryCall) -> None:
        if call.id in self._open:
            raise UnfitError(f"two tool calls in the history have the id {quoted(call.id)}")
        self._open[call.id] = call
        self.add("assistant", call)

    def answer(self, call_id: str, result: Result, failed: bool = False) -> None:
        if (call := self._open.pop(call_id, None)) is None:
            raise UnfitError(f"the tool result for {quoted(call_id)} follows no such call")
        call.result, call.failed = result, failed
        for part in result if isinstance(result, list) else ():
            if not isinstance(part, str):
                self.has_media = True
        if self._role == "assistant":
            self._role = None

    def restart(self, summary: str) -> None:
        """The summary takes the place of all that was said before."""
        self._messages, self._role, self._open = [], None, {}
        self.add("user", f"A summary of the conversation so far:\n\n{summary}")

    def messages(self) -> list[Message]:
        if self._open:
            raise UnfitError(f"the tool call {quoted(next(iter(self._open)))} has no result")
        if not (self._messages or self.system):
            raise UnfitError("the request has no messages")
        return self._messages


def is_long_text(value: Raw) -> bool:
    return len(value) > _LONG_TEXT and memoryview(value)[0] == _QUOTE


def inline_file(data: str, name: str | None) -> Media:
    """OpenAI takes a file as a `data:` URL or as bare base64, and OpenRouter also as a link."""
    if data.startswith(("data:", "http://", "https://")):
        return Media("document", data, name)
    kind = "pdf" if (name or ".pdf").lower().endswith(".pdf") else "octet-stream"
    return Media("document", f"data:application/{kind};base64,{data}", name)


def unread(request: Request, name: str, read: Collection[str]) -> set[str]:
    """The settings inside a field that are dropped, as `field.setting`."""
    settings = given(members(json.field(request.fields, name)))
    return {f"{name}.{each}" for each in settings if each not in read}


class OpenAISettings(Struct, kw_only=True):
    """The settings that OpenAI's two formats name alike."""

    temperature: float | None = None
    top_p: float | None = None
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None

    def settings(self) -> Json:
        return given({name: getattr(self, name) for name in OpenAISettings.__struct_fields__})


def paragraphs(*texts: str | None) -> str | None:
    return "\n\n".join(filter(None, texts)) or None
