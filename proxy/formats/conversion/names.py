"""Tool names and call ids in the form that their reader demands.

A replacement is a hash of what it replaces, so it is the same on every turn and every replica.
"""

import re
from collections.abc import Iterable

from proxy.core.prompt import Tool
from proxy.formats.conversion.opaque_state import digest
from proxy.providers.profiles import Profile

_FORBIDDEN = re.compile(r"[^a-zA-Z0-9_-]")
_DEFAULT_NAMESPACES = (None, "", "functions")
_HASH_LENGTH = 8


class ToolNames:
    """Gives each tool one flat name, and finds the tool again when the model calls it."""

    def __init__(self, tools: Iterable[Tool], length: int) -> None:
        self._length = length
        self._names: dict[tuple[str | None, str], str] = {}
        self._taken: set[str] = set()
        self.offered = {self._flat(tool.namespace, tool.name): tool for tool in tools}

    def of(self, namespace: str | None, name: str) -> str:
        # OpenAI gives the call of a deferred tool a namespace of the tool's own name.
        if namespace == name and (namespace, name) not in self._names:
            namespace = None
        return self._flat(namespace, name)

    def _flat(self, namespace: str | None, name: str) -> str:
        key = (None if namespace in _DEFAULT_NAMESPACES else namespace, name)
        if known := self._names.get(key):
            return known
        flat = f"{namespace}__{name}" if key[0] else name
        if flat in self._taken or not 0 < len(flat) <= self._length or _FORBIDDEN.search(flat):
            stem = _FORBIDDEN.sub("_", flat)[: self._length - _HASH_LENGTH - 1]
            flat = f"{stem}_{digest(key, _HASH_LENGTH)}"
        self._names[key] = flat
        self._taken.add(flat)
        return flat

    def tool(self, flat: str) -> Tool:
        """A name that the model made up goes to the client as it is."""
        return self.offered.get(flat) or Tool(flat)


class CallIds:
    """Keeps each id that is well formed and new, and replaces the others."""

    def __init__(self, profile: Profile, taken: Iterable[str] = (), salt: str = "") -> None:
        self._fits = re.compile(profile.call_id).fullmatch
        self._length = profile.minted_id_length
        self._salt = salt
        self.taken = set(taken)
        """Every id that was seen or made."""

    def fit(self, call_id: str) -> str:
        if call_id in self.taken or not self._fits(call_id):
            self.taken.add(call_id)
            call_id = digest((self._salt, call_id, len(self.taken)), self._length)
        self.taken.add(call_id)
        return call_id
