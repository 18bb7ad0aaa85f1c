"""Finding tool calls' results in a history, and supplying those that a cancel has cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from proxy.core.request import Request
from proxy.core.session import OpenCall
from proxy.core.text import label
from proxy.formats import FORMATS, json
from proxy.formats.base import members
from proxy.formats.conversion.editing import with_fields
from proxy.formats.tail import items_from_end

UNKNOWN_OUTCOME = (
    "This tool call was cancelled and its outcome is unknown. It may have run fully, in part or "
    "not at all. Check before you rely on it or run it again."
)
_FEW = 8


@dataclass(frozen=True, slots=True)
class Reconciled:
    request: Request
    answered: set[str]
    repaired: set[str]


def reconcile(request: Request, calls: Sequence[OpenCall]) -> Reconciled:
    """Reads from the end and stops at the last open call, which is nearly always just there."""
    results = FORMATS[request.endpoint.api].results
    # A history that has gained no mention of a reused id holds only its earlier uses.
    wanted = {
        it.id for it in calls if not it.mentions or mentions(request.body, it.id) != it.mentions
    }
    if len(wanted) <= _FEW:
        wanted = {each for each in wanted if _may_be_in(request.body, each)}
    if not wanted or not (history := request.fields.get(results.history)):
        return Reconciled(request, set(), set())

    cut = {call.id for call in calls if call.cut}
    answered: set[str] = set()
    orphans: dict[int, list[str]] = {}  # By how many items come after theirs.
    for later, item in enumerate(map(members, items_from_end(history))):
        answered |= wanted.intersection(map(label, results.answers_in(item)))
        # Only an id's last use counts, since some providers number their calls afresh each turn.
        made = {label(each): each for each in results.calls_in(item) if label(each) in wanted}
        if lost := [made[each] for each in made if each in cut and each not in answered]:
            orphans[later] = lost
        wanted.difference_update(made)
        if not wanted:
            break
    repaired = {label(each) for lost in orphans.values() for each in lost}
    return Reconciled(_with_results(request, orphans) if orphans else request, answered, repaired)


def mentions(body: bytes, call_id: str) -> int:
    return body.count(b'"%b"' % call_id.encode()) if call_id else 0


def _may_be_in(body: bytes, call_id: str) -> bool:
    plain = call_id.isascii() and call_id.replace("_", "").replace("-", "").isalnum()
    return not plain or body.rfind(call_id.encode()) >= 0  # It is nearly always near the end.


def _with_results(request: Request, orphans: Mapping[int, list[str]]) -> Request:
    results = FORMATS[request.endpoint.api].results
    items = json.split_array(request.fields[results.history])
    last = len(items) - 1
    for later, calls in orphans.items():
        results.supply(items, last - later, calls, UNKNOWN_OUTCOME)
    return with_fields(request, {results.history: items})
