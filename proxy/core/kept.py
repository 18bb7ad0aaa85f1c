"""What `routes[].keep_responses` stores, and its limits."""

from msgspec import Struct

MOST_ITEMS = 5000
LONGEST_HISTORY = 16 * 1024 * 1024
"""Both are for one response, with all that came before it."""
MOST_BYTES = 128 * 1024 * 1024
"""For all clients together. What has gone unused for longest makes room."""
COST_OF_AN_ENTRY = 512
SIGN_ON = "person-"
"""Starts the key of a sign-on. These make room last, so that no client can sign people out."""


class Kept(Struct, frozen=True, gc=False):
    item: bytes
    """As JSON. Empty for a response, which only points to its last item."""
    before: str = ""
    """The key of the item that comes before it in a history."""

    @property
    def size(self) -> int:
        return len(self.item) + COST_OF_AN_ENTRY
