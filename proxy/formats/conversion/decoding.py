"""Decoding a request against its format's types, with errors that name the place."""

from collections.abc import Callable, Collection
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from proxy.core.prompt import Media
from proxy.core.request import Request
from proxy.core.text import printable, shorten
from proxy.formats import json
from proxy.formats.base import Json, members
from proxy.formats.conversion.editing import given
from proxy.formats.conversion.unfit import UnfitError

T = TypeVar("T")
Body = TypeVar("Body", bound=Struct)

_UNSET: tuple[object, ...] = (False, [])
_LONG_TEXT = 256
_QUOTE = ord('"')

NULL = Raw(b"null")


class Fragment(Generic[T]):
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


class Shape(Generic[Body]):
    """A format's request body: what is read from it, and what makes it untranslatable."""

    def __init__(self, body: type[Body], meaningful: Collection[str]) -> None:
        self._body = Fragment[Body](body)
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


class OpenAiKnobs(Struct, kw_only=True):
    """The settings that OpenAI's two formats name alike."""

    temperature: float | None = None
    top_p: float | None = None
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None

    def knobs(self) -> Json:
        return given({name: getattr(self, name) for name in OpenAiKnobs.__struct_fields__})


def paragraphs(*texts: str | None) -> str | None:
    return "\n\n".join(filter(None, texts)) or None
