"""State that only one target can read, carried in a client's own opaque fields.

It is no secret and needs none: a client that forges it reaches its owner with the same
state that it could have sent in the owner's format.
"""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache

from proxy.core.mark import MARK
from proxy.formats import json
from proxy.formats.base import Json, members, string

_OWNER_LENGTH = 12


def digest(names: Iterable[object], length: int) -> str:
    """Letters and digits that stand for `names`, the same in every process."""
    return hashlib.sha256(ascii([str(name) for name in names]).encode()).hexdigest()[:length]


def owner(*names: str) -> str:
    return MARK + digest(names, _OWNER_LENGTH)


def wrap(owner: str, state: Json) -> str:
    return owner + base64.urlsafe_b64encode(json.dumps(state)).decode()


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


@cache
def tag_of(provider: str) -> str:
    """Ends the id of an answer that a fallback has stored, so that the next request finds it."""
    return f"_{owner(provider)}"


def is_made_up_id(reference: object) -> bool:
    """Whether it names an answer whose id the proxy gave. A tag only follows a provider's id."""
    name = members(reference).get("previous_message_id", reference)
    return string(name).startswith((f"resp_{MARK}", f"msg_{MARK}"))
