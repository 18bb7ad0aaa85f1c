"""State that only one target can read, carried in a client's own opaque fields.

It is no secret and needs none: a client that forges it reaches its owner with the same
state that it could have sent in the owner's format.
"""

import base64
import hashlib
from collections.abc import Iterable

from proxy.core.mark import MARK as MARK
from proxy.formats import json
from proxy.formats.base import Json, members

_OWNER_LENGTH = 12


def digest(names: Iterable[object], length: int) -> str:
    """Letters and digits that stand for `names`, the same in every process."""
    return hashlib.sha256(ascii([str(name) for name in names]).encode()).hexdigest()[:length]


def owner(*names: str) -> str:
    return MARK + digest(names, _OWNER_LENGTH)


def wrap(owner: str, state: Json) -> str:
    return owner + base64.urlsafe_b64encode(json.dumps(state)).decode()


seal = wrap


def unwrap(owner: str, wrapped: str) -> Json | None:
    """The state, or None if it is another's or has been damaged."""
    if not wrapped.startswith(owner):
        return None
    try:
        return members(json.loads(base64.urlsafe_b64decode(wrapped[len(owner) :])))
    except ValueError:
        return None


def is_marked(value: object) -> bool:
    return isinstance(value, str) and MARK in value
