"""Making text from users and providers safe to show."""


def printable(text: str) -> str:
    """Spell out control, invisible and reordering characters as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def label(text: str) -> str:
    """A provider's name or id for something, made fit to store."""
    return shorten(text, 256).encode(errors="replace").decode()
