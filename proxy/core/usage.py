"""What an answer used."""

from collections.abc import Mapping
from operator import add

from msgspec import Struct
from msgspec.structs import astuple, replace

TERMS = ("service_tier", "speed", "inference_geo")
"""The fields, of a request and of its reply, that choose among a model's prices."""


class Usage(Struct, frozen=True, dict=True):
    """Tokens so far. The kinds do not overlap: `input` leaves out what the cache read or wrote."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, astuple(self), astuple(other)))

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    @property
    def bill(self) -> "Bill":
        """What it is priced by. It is no field, so turns and events hold the four counts alone."""
        return vars(self).get("bill") or Bill([Line(self)])

    @property
    def of_answer(self) -> "Usage":
        """Agents take the counts for the size of their context, which other work is no part of."""
        return self.bill.answer or self


class Line(Struct, frozen=True):
    """The tokens of one pass of one model."""

    tokens: Usage
    special: Mapping[str, int] = {}
    """Those among them that have a rate of their own, such as `cache_write_1h` or `input_audio`."""
    model: str = ""
    """Empty for the one that was asked for."""


class Bill(Struct, frozen=True):
    lines: list[Line]
    terms: Mapping[str, str] = {}
    """Those of `TERMS` that the provider stated."""
    fees: Mapping[str, int] = {}
    """How many `web_searches` and `storage_searches` the provider ran."""
    usd: float | None = None
    """The cost, if the provider stated it."""
    answer: Usage | None = None
    """The answer's own tokens, where the lines hold other work too."""
    reasoning: int = 0
    """How many of the output's tokens were reasoning."""
    pieces: int = 1
    """How many times a price for each request is due."""

    def usage(self) -> Usage:
        usage = replace(self.lines[0].tokens)
        for line in self.lines[1:]:
            usage += line.tokens
        vars(usage)["bill"] = self
        return usage
