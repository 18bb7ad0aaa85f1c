"""Searching a request's body for a few bytes, which is done for every request."""

import re2

# Below this, calling RE2 costs more than it saves. Above, it is up to twenty times as fast.
_LONG = 32 * 1024


class BytesSearch:
    """It should begin with a rare byte, since RE2 skips from one of those to the next."""

    def __init__(self, text: str) -> None:
        self._bytes = text.encode()
        self._search = re2.compile(re2.escape(self._bytes)).search

    def is_in(self, body: bytes) -> bool:
        return self._bytes in body if len(body) < _LONG else self._search(body) is not None
