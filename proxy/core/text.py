"""Making text from users and providers safe to show."""

import re

# Unicode counts these as printable, but they show as nothing: fillers and variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


def printable(text: str) -> str:
    """Spell out control, invisible and reordering characters as escapes."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return text if text.isascii() else _BLANK.sub(lambda found: ascii(found[0])[1:-1], text)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def label(text: str) -> str:
    """A provider's name or id for something, made fit to store."""
    return shorten(text, 256).encode(errors="replace").decode()
