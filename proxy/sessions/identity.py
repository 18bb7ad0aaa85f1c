"""Which session a request belongs to."""

import hashlib
import re
from collections.abc import Container, Mapping

from proxy.core.failure import bad_request
from proxy.core.request import Request
from proxy.core.session import Session
from proxy.formats import FORMATS
from proxy.sessions.conversations import marks_of

SESSION_HEADERS = (
    "x-backstay-session",
    "x-claude-code-session-id",
    "session-id",
    "x-opencode-session-id",
    "x-session-id",
    "x-session-affinity",
)
LONGEST_ID = 256

_PARENT_HEADER = "x-parent-session-id"
_INFERRED = re.compile(r"([^:]+:)?auto-[0-9a-f]{24}")


def named_session(headers: Mapping[str, str], client: str | None) -> Session | None:
    for name in SESSION_HEADERS:
        if value := headers.get(name):
            return Session(_scoped(client, _checked(name, value)))
    return None


def named_parent(headers: Mapping[str, str], client: str | None) -> str | None:
    value = headers.get(_PARENT_HEADER)
    return _scoped(client, _checked(_PARENT_HEADER, value)) if value else None


def named_run(name: str, client: str | None) -> str:
    """From a base URL of `/s/NAME`."""
    if _INFERRED.fullmatch(name):
        raise bad_request("The id in `/s/ID` has the form of an inferred session's; use another.")
    return _scoped(client, _checked("/s/ID", name))


def inferred_session(request: Request, client: str | None, caller: str) -> Session:
    """`caller` is whatever tells one user from another. Only its hash is kept."""
    conversation = FORMATS[request.endpoint.api].conversation(request)
    joined = b""
    for text in (caller, conversation.system, conversation.first_message):
        data = text.encode("utf-8", "surrogatepass")
        joined += b"%d:%b" % (len(data), data)
    session_id = _scoped(client, f"auto-{hashlib.sha256(joined).hexdigest()[:24]}")
    return Session(session_id, conversation.answered, marks_of(conversation.sequel))


def is_inferred(session_id: str) -> bool:
    return _INFERRED.fullmatch(session_id) is not None


def client_of(session_id: str, clients: Container[str]) -> str | None:
    name, colon, _ = session_id.partition(":")
    return name if colon and name in clients else None


def _checked(header: str, value: str) -> str:
    data = value.encode(errors="surrogateescape")
    if len(data) > LONGEST_ID:
        raise bad_request(f"The session id in `{header}` is longer than {LONGEST_ID} bytes.")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")  # As browsers and Node write a header.


def _scoped(client: str | None, session_id: str) -> str:
    return session_id if client is None else f"{client}:{session_id}"
