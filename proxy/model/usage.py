"""What an answer used."""

from operator import add

from msgspec import Struct
from msgspec.structs import astuple


class Usage(Struct, frozen=True):
    """Tokens so far. The kinds do not overlap: `input` leaves out what the cache read or wrote."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, astuple(self), astuple(other)))
