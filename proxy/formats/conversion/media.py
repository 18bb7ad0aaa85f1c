"""Images and files, in a form that their target reads."""

import base64
import re
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from msgspec.structs import replace

from proxy.core.prompt import Content, HistoryCall, Media, Message, Part
from proxy.formats.conversion.unfit import UnfitError, quoted
from proxy.providers.profiles import Profile

_PDF = "application/pdf"
_SIGNATURES = {
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/png": re.compile(rb"\x89PNG"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    _PDF: re.compile(rb"%PDF-"),
}
_IMAGES = _SIGNATURES.keys() - {_PDF}
_MAY_BE_TEXT = re.compile(r"^text/|json|[/+]xml|yaml|toml|script|sql|x-(sh|python)|octet-stream")
_NO_PDF = re.compile(r"\.(txt|md|csv|tsv|json|xml|html?|docx?|xlsx?|pptx?)([?#]|$)", re.IGNORECASE)


def true_type(data: str) -> str | None:
    """What some base64 is, by its first bytes."""
    with suppress(ValueError):
        head = base64.b64decode(data[:16])
        return next((kind for kind, mark in _SIGNATURES.items() if mark.match(head)), None)
    return None


def media_type(media: Media) -> str | None:
    """As it is labelled, or None for a link."""
    if not media.url.startswith("data:"):
        return None
    header = media.url[len("data:") : max(media.url.find(","), 0)]
    return header.partition(";")[0].lower().replace("/jpg", "/jpeg") or "text/plain"


def base64_of(media: Media) -> str:
    """For a `data:` URL."""
    header, _, data = media.url.partition(",")
    return data if header.endswith(";base64") else base64.b64encode(unquote_to_bytes(data)).decode()


def is_text(media: Media) -> bool:
    return media.kind == "document" and bool(_MAY_BE_TEXT.search(media_type(media) or ""))


def text_in(media: Media) -> str:
    header, _, data = media.url.partition(",")
    try:
        raw = base64.b64decode(data) if header.endswith(";base64") else unquote_to_bytes(data)
        if b"\0" not in raw:
            return raw.decode("utf-8-sig")
    except ValueError:
        pass
    raise UnfitError(f"a file given as {quoted(header)} is not UTF-8 text")


def fitted(messages: list[Message], profile: Profile, dropped: set[str]) -> list[Message]:
    """What the target cannot read becomes a note, if the assistant has already answered to it.

    Otherwise it is what the request is about, and the target is unfit.
    """

    def fit(part: Content, seen: bool) -> Content:
        if isinstance(part, str):
            return part
        try:
            return _readable(_relabelled(part), profile)
        except UnfitError:
            if not seen:
                raise
        dropped.add(part.kind)
        what = "An image" if part.kind == "image" else f"The file {part.name or ''}".rstrip()
        return f"[{what} was here. It is left out, because you cannot read it.]"

    def fit_part(part: Part, seen: bool) -> Part:
        if isinstance(part, HistoryCall) and isinstance(part.result, list):
            return replace(part, result=[fit(each, seen) for each in part.result])
        return fit(part, seen) if isinstance(part, Media) else part

    last = max((at for at, each in enumerate(messages) if each.role == "assistant"), default=0)
    return [
        Message(message.role, [fit_part(part, at < last) for part in message.parts])
        for at, message in enumerate(messages)
    ]


def _relabelled(media: Media) -> Media:
    """Agents go by a file's name, and Anthropic refuses a label that its bytes belie."""
    label, comma = media_type(media), media.url.find(",")
    if label is None or not media.url.endswith(";base64", 0, comma):
        return media
    kind = true_type(media.url[comma + 1 : comma + 17])
    if kind is None or (kind == label and (kind == _PDF) == (media.kind == "document")):
        return media
    url = f"data:{kind};base64{media.url[comma:]}"
    return (
        Media("document", url, media.name)
        if kind == _PDF
        else Media("image", url, None, media.detail)
    )


def _readable(media: Media, profile: Profile) -> Content:
    kind = media_type(media)
    if is_text(media):
        text = text_in(media)
        if not (profile.text_documents and profile.documents and text.strip()):
            return f"<file name={quoted(media.name or 'attached')}>\n{text}\n</file>"
        return media
    if not (profile.images if media.kind == "image" else profile.documents):
        raise UnfitError(f"it takes no {media.kind}s")
    if kind is None:
        if media.kind == "document" and not profile.document_links:
            raise UnfitError("the chat format takes no document by its URL")
        if media.kind == "document" and not profile.any_document and _NO_PDF.search(media.url):
            raise UnfitError("it takes no document by its URL but a PDF")
        return media
    header = media.url[: media.url.find(",")]
    usual = kind in _IMAGES if media.kind == "image" else kind == _PDF
    unusual = profile.any_image if media.kind == "image" else profile.any_document
    if not (unusual or (usual and header.endswith(";base64"))):
        raise UnfitError(f"it takes no {media.kind} given as {quoted(header)}")
    return media
