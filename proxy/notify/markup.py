"""Putting a model's or a client's text into a message, where it must stay text."""

import html
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from proxy.core.secrets import mask
from proxy.core.text import printable
from proxy.notify.discretion import without_random

_SEARCHED = 4096
_GAP = "\N{ZERO WIDTH SPACE}"
# Apps find links and mentions even in plain text, and some in code too. A gap that does not show
# stops them, and leaves the text readable.
_WOULD_ACT = re.compile(
    r"""
      [@\uff20](?=\S)                                # @everyone, and mail addresses
    | <(?=\S) | \](?=[(\[]) | &(?=\#?\w+;)           # <!channel>, tags, [text](link), entities
    | \\\Z                                           # It would escape the closing backtick.
    | :(?=[/\\]{2}) | \b(?:mailto|tel|sms|xmpp|magnet|geo):
    | (?<=[^\s/])[.\u3002\uff0e\uff61](?=[^\W\d]|\d+\.\d+\.\d)  # a host's name or address
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIKE_A_BACKTICK = re.compile("[`\u02cb\u1fef\u2035\uff40]")
_PADDING = re.compile(" {3,}")  # On a narrow screen, it would pass for a line break.


@dataclass(frozen=True, slots=True)
class Markup:
    """HTML, or else text with backticks, which reads well as Markdown and as plain text."""

    is_html: bool
    secrets: Callable[[], Collection[str]] = tuple

    def quote(self, text: str | None, room: int = 60) -> str:
        """As code, on one line, with no secret, and cut to `room` characters."""
        text = text or ""
        return self._as_code(mask(text[:_SEARCHED], self.secrets()), room, len(text))

    def command(self, text: str, room: int, secrets: Collection[str] = ()) -> str:
        """Unlike an id, it also loses whatever looks random."""
        masked = mask(text[:_SEARCHED], [*self.secrets(), *secrets])
        return self._as_code(without_random(masked), room, len(text))

    def link(self, url: str) -> str:
        return f'<a href="{html.escape(url)}">{html.escape(url)}</a>' if self.is_html else url

    def join(self, lines: list[str]) -> str:
        return ("<br>\n" if self.is_html else "\n").join(lines)

    def _as_code(self, masked: str, room: int, length: int) -> str:
        shown = _LIKE_A_BACKTICK.sub(lambda it: f"\\u{ord(it[0]):04x}", printable(masked))
        shown = _PADDING.sub("  ", shown).strip() or "-"
        is_cut = len(shown) > room or length > _SEARCHED
        inert = _WOULD_ACT.sub(rf"\g<0>{_GAP}", shown[:room])
        code = f"<code>{html.escape(inert, quote=False)}</code>" if self.is_html else f"`{inert}`"
        return f"{code} (cut from {length:,} characters)" if is_cut else code
