"""Histories as the store keeps them.

Each item points to the one before it, and its key is a hash of all up to there. So histories
that begin alike share those entries, whether the client named a response or sent it all again.
"""

import hashlib
from collections.abc import Iterable, Mapping

from msgspec import Raw

from proxy.core.kept import Kept
from proxy.core.request import Caller


class Keys:
    """One caller's. No id that another sends leads to any of them."""

    def __init__(self, caller: Caller) -> None:
        self._owner = ascii(caller.client or sorted(caller.credentials.values()))

    def response(self, name: str) -> str:
        return self._key("response", name)

    def item(self, name: str) -> str:
        return self._key("item", name)

    def linked(self, session: str | None, items: Iterable[Raw]) -> dict[str, Kept]:
        """In order. Sessions share none, so that each can be deleted alone."""
        entries: dict[str, Kept] = {}
        start, before = self._key("history", session), ""
        for item in map(bytes, items):
            key = _digest((before or start).encode() + item)
            entries[key], before = Kept(item, before), key
        return entries

    def _key(self, kind: str, name: str | None) -> str:
        return _digest(f"{self._owner} {kind} {name!a}".encode())


def history_at(key: str, found: Mapping[str, Kept]) -> list[Raw] | None:
    """All that leads up to a response, and its own output. None if any of it is gone."""
    items = []
    while key:
        if (entry := found.get(key)) is None:
            return None
        if entry.item:
            items.append(Raw(entry.item))
        key = entry.before
    return items[::-1]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
