"""Keeping track of the tool calls that a session was given and has not answered."""

import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from proxy.core.session import Effects, OpenCall
from proxy.core.turn import CallStatus, Turn
from proxy.sessions.repair import mentions

# An app that uses calls only to get structured output never answers one.
MOST_OPEN = 256
_SCANNED_ID_BY_ID = 8 * 1024 * 1024
"""Past this, one pass finds all the ids: the event loop waits for it."""


def opened_by(turn: Turn, history: bytes, number: int) -> list[OpenCall]:
    ids = [each.id for each in turn.tool_calls if each.status is CallStatus.DELIVERED]
    if len(ids) > 1 and len(ids) * len(history) > _SCANNED_ID_BY_ID:
        any_id = b'"(?:%b)"' % b"|".join(re.escape(each.encode()) for each in ids)
        history = b"".join(re.findall(any_id, history))
    return [OpenCall(each, number, mentions=mentions(history, each)) for each in ids]


def after_turn(
    calls: Sequence[OpenCall], turn: Turn, history: bytes, number: int, kept: int
) -> list[OpenCall]:
    """`number` is the turn's place in its session, which keeps its last `kept` turns."""
    calls = [*calls, *opened_by(turn, history, number)]
    surplus = len(calls) - MOST_OPEN
    return [each for at, each in enumerate(calls) if at >= surplus or each.turn > number - kept]


def after_cut(calls: Sequence[OpenCall]) -> list[OpenCall]:
    """A cancel, a stop or a broken stream may have cost these calls their results."""
    return [replace(each, cut=True) for each in calls]


def after_history(
    calls: Sequence[OpenCall], answered: Collection[str], repaired: Collection[str]
) -> list[OpenCall]:
    """Calls that a history still needs repaired go last, and so are the last to be dropped."""
    left = (each for each in calls if each.id not in answered)
    return sorted(left, key=lambda each: each.id in repaired)


def with_answers(turn: Turn, number: int, calls: Sequence[OpenCall]) -> Turn:
    """A stored turn is never rewritten: a delivered call that is no longer open was answered."""
    unanswered = {each.id for each in calls if each.turn == number}
    tool_calls = [
        replace(each, status=CallStatus.ANSWERED)
        if each.status is CallStatus.DELIVERED and each.id not in unanswered
        else each
        for each in turn.tool_calls
    ]
    return replace(turn, tool_calls=tool_calls)


def effects(calls: Sequence[OpenCall], *, any_answered: bool) -> Effects:
    if calls:
        return Effects.UNKNOWN
    return Effects.PARTIAL if any_answered else Effects.NONE
