"""Making text from users and providers safe to show, and writing sums of money."""

import html
import re

# Unicode counts these as printable, but they show as nothing: fillers and variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_PAGE = re.compile(r"\s*<(!doctype html|html|head|body)\b", re.I)
_MARKUP = re.compile(r"<(head|script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>?", re.I | re.S)
_TITLE = re.compile(r"<title>([^<]*)", re.I)


def printable(text: str) -> str:
    """Spell out control, invisible and reordering characters as escapes."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return text if text.isascii() else _BLANK.sub(lambda found: ascii(found[0])[1:-1], text)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def without_markup(text: str) -> str:
    """The words of a gateway's error page. Any other text is left as it is."""
    if not _PAGE.match(text):
        return text
    body, title = _MARKUP.sub(" ", text), "".join(_TITLE.findall(text)[:1]).strip()
    return " ".join(html.unescape(body if title in body else f"{title} {body}").split())


def label(text: str) -> str:
    """A provider's name or id for something, made fit to store."""
    return shorten(text, 256).encode(errors="replace").decode()


def dollars(usd: float | None, unpriced: int = 0, *, places: int | None = None) -> str:
    """A cost that is not known is never shown as nothing, and nor is a small one."""
    if not usd:
        return "unknown" if unpriced else f"${0:.{places or 2}f}"
    places = places or (4 if usd < 0.1 else 2)
    known = "<$0.0001" if usd < 0.0001 else f"${usd:,.{places}f}"
    return f"{known} + unknown" if unpriced else known
