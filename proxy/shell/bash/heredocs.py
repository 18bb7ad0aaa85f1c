"""Where a here-document begins and ends."""

import re
from dataclasses import dataclass
from typing import Self

_DELIMITER = re.compile(r"""[ \t]*((?:[^\s;&|()<>'"\\]|\\.|'[^']*'|"[^"]*")++)""", re.ASCII)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"([^"]*)\"""")


@dataclass(frozen=True, slots=True)
class HereDocument:
    delimiter: str
    indented: bool
    literal: bool

    @classmethod
    def opened_at(cls, source: str, at: int, *, indented: bool) -> tuple[Self | None, int]:
        """The one whose delimiter stands here, if it can be read, and where the script goes on."""
        found = _DELIMITER.match(source, at)
        if found is None or "$" in found[1]:
            return None, at
        parts = _QUOTED.split(found[1])
        return cls("".join(filter(None, parts)), indented, len(parts) > 1), found.end()

    def body_at(self, source: str, at: int) -> tuple[str, int, bool]:
        """Its text, where the script goes on, and whether a shell would surely end it there."""
        lines: list[str] = []
        while at < len(source):
            end = source.find("\n", at)
            end = len(source) if end < 0 else end
            line = source[at:end].lstrip("\t") if self.indented else source[at:end]
            at = min(end + 1, len(source))
            if line == self.delimiter:
                body = "".join(lines)
                return body, at, not self._ends_inside(body)
            lines.append(f"{line}\n")
        return "".join(lines), at, False

    def _ends_inside(self, body: str) -> bool:
        """The shell joins continued lines first, and may find the end among them."""
        return not self.literal and self.delimiter in body.replace("\\\n", "").split("\n")
