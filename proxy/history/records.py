"""What is kept of a request or an event: no prompt, no answer, and little else of a client's."""

import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from proxy.core import text
from proxy.core.approval import Approval
from proxy.core.failure import FINAL_KINDS, FailureKind
from proxy.core.history import AuditEntry, KeptCall, RequestRecord
from proxy.core.secrets import mask
from proxy.core.turn import LONGEST_KEPT, Notes, Turn
from proxy.formats import json
from proxy.sessions import identity
from proxy.telemetry.events import ApprovalResolved, InternalEvent

_AUDITED = ("approval.resolved", "rule.", "session.", "grant.", "target.", "budget.", "admin.")
_TOLD_BY_ITS_REQUEST = "session.rescued"
_LONGEST_ERROR = 500
_LONGEST_INDEXED = 512
_MAY_QUOTE = (*FINAL_KINDS, FailureKind.CONTEXT, FailureKind.MALFORMED)
_QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|(?!\1).)*+)\1?""", re.DOTALL)
_NAME = re.compile(r"[!-~]{0,64}")


class Audited(NamedTuple):
    at: float
    type: str
    session: str | None
    client: str | None
    words: str
    """Its values in lower case, to be searched."""
    record: str


def is_audited(event_type: str) -> bool:
    return event_type.startswith(_AUDITED) and event_type != _TOLD_BY_ITS_REQUEST


def request_record(turn: Turn, notes: Notes, secrets: Collection[str]) -> RequestRecord:
    record = RequestRecord(*msgspec.structs.astuple(turn))
    record.partial_text = msgspec.UNSET
    record.parent, record.caller_id = notes.parent, notes.caller_id and text.label(notes.caller_id)
    record.model = turn.model and storable(text.label(turn.model))
    record.attempts = [*turn.attempts]
    for at, it in enumerate(turn.attempts):
        if it.error or (it.model and not it.model.isprintable()):
            error = it.error and error_text(it.result, it.error, secrets)
            record.attempts[at] = replace(it, model=it.model and storable(it.model), error=error)
    if notes.answered:
        record.answered = [*map(text.label, notes.answered)]
    if turn.tool_calls:
        secrets = [*secrets, *notes.secrets]
        record.tool_calls = [
            KeptCall(
                **asdict(call),
                arguments=kept(notes.arguments.get(call.id), secrets),
                approval=notes.approvals.get(call.id),
            )
            for call in turn.tool_calls
        ]
    return record


def audited(
    event: InternalEvent,
    at: float,
    clients: Collection[str],
    secrets: Collection[str],
    *,
    with_arguments: bool,
) -> Audited:
    if isinstance(event, ApprovalResolved):
        data = approval_data(event.approval, secrets, with_arguments=with_arguments)
    else:
        data = event.data()
        if "command" in data:
            data["command"] = kept(data["command"], secrets) if with_arguments else None
        if reason := data.get("params", {}).get("reason"):
            data["params"] = data["params"] | {"reason": kept(reason, secrets)}
    session = data.get("session")
    client = data.get("client") or (session and identity.client_of(session, clients))
    timestamp = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
    record = encoded(AuditEntry(event.type, timestamp.replace("+00:00", "Z"), data))
    words = storable("\n".join([event.type, *_strings_in(data)]).casefold())
    session, client = (indexable(it) if it else None for it in (session, client))
    return Audited(at, event.type, session, client, words, record)


def approval_data(
    approval: Approval, secrets: Collection[str], *, with_arguments: bool = True
) -> dict[str, Any]:
    data = asdict(approval) | {"arguments": None, "command": None}
    secrets = [*secrets, *approval.secrets]
    data["tool"] = text.label(approval.tool)
    if with_arguments:
        given = approval.arguments
        as_text = given if isinstance(given, str) else json.dumps(given).decode()
        data |= {"arguments": kept(as_text, secrets), "command": kept(approval.command, secrets)}
    # A hook's reason may quote the call.
    data["reasons"] = [kept(it, secrets) for it in approval.reasons]
    data["reason"] = kept(approval.reason, secrets)
    return data


def kept(words: str | None, secrets: Collection[str]) -> str | None:
    """Masked before it is cut, so that no half of a secret goes unrecognised."""
    if words is None:
        return None
    masked = mask(words[: 2 * LONGEST_KEPT], secrets).encode(errors="replace")
    return masked[:LONGEST_KEPT].decode(errors="ignore")


def error_text(kind: str, message: str, secrets: Collection[str]) -> str:
    """An error about a prompt or an answer may quote it, so only quoted names are left in."""
    if kind in _MAY_QUOTE:
        message = _QUOTED.sub(lambda it: it[0] if _NAME.fullmatch(it[2]) else "'...'", message)
    return text.shorten(mask(message, secrets), _LONGEST_ERROR)


def storable(words: str) -> str:
    """PostgreSQL's text has no room for a NUL, and UTF-8 none for half a surrogate pair."""
    if words.isprintable():
        return words
    return words.encode(errors="replace").decode().replace("\0", "\N{REPLACEMENT CHARACTER}")


def indexable(name: str) -> str:
    """PostgreSQL refuses a row with over 2,700 bytes in an index, and its whole batch with it."""
    return storable(name[:_LONGEST_INDEXED])


def encoded(record: object) -> str:
    try:
        return msgspec.json.encode(record).decode()
    except UnicodeEncodeError:
        return json.without_half_pairs(json.dumps(record)).decode()


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(each)
