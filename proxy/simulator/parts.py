"""An answer, laid out as the parts and pieces that every format streams."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from proxy.simulator.steps import Answer, Call
from proxy.simulator.wire import decode, encode

_WORD = re.compile(r"\s*\S+|\s+")


@dataclass(frozen=True, slots=True)
class Part:
    """A content block, an output item or a tool call, depending on the format."""

    kind: Literal["reasoning", "text", "call"]
    index: int
    pieces: Sequence[str]
    call: Call = Call("", "")  # noqa: RUF009 - frozen, so safe to share

    @property
    def whole(self) -> str:
        return "".join(self.pieces)

    @property
    def arguments(self) -> object:
        """A call's arguments as a value, or as they are if they are not JSON."""
        value = decode(self.whole or "{}")
        return self.whole if value is None else value


def usual_text(provider: str) -> str:
    return f"This answer comes from {provider} today."


def lay_out(answer: Answer, provider: str) -> list[Part]:
    text = usual_text(provider) if answer.text is None else answer.text
    parts: list[Part] = []
    if answer.reasoning:
        parts.append(Part("reasoning", len(parts), _words(answer.reasoning)))
    if text:
        parts.append(Part("text", len(parts), _words(text)))
    for call in answer.calls:
        parts.append(Part("call", len(parts), _halves(call), call))
    return parts


def _words(text: str | Sequence[str]) -> Sequence[str]:
    return _WORD.findall(text) if isinstance(text, str) else text


def _halves(call: Call) -> Sequence[str]:
    text = call.arguments if isinstance(call.arguments, str) else encode(call.arguments).decode()
    middle = len(text) // 2
    return text[:middle], text[middle:]
