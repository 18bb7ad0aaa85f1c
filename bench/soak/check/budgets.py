"""No budget was passed by more than one request, going by what providers were asked for."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from bench.soak.check.case import Case
from bench.soak.check.violation import Violation


def check(cases: Sequence[Case]) -> Iterator[Violation]:
    budgeted = (it for it in cases if it.record.request.affords)
    for _, sharing in groupby(budgeted, key=lambda it: id(it.story)):
        served = [it for it in sharing if any(each.finished for each in it.record.arrivals)]
        counted = [it for it in served if not excuse(it)]
        if counted and len(counted) > (affords := counted[0].record.request.affords):
            what = f"{len(served)} requests were served, and the budget was spent by {affords}"
            yield counted[-1].violation("overspent", what)


def excuse(case: Case) -> str | None:
    """Why a request may have been served without its budget's knowing."""
    record, played = case.record, case.played
    if not played.remembers(record):
        return "a charge died with its process"
    if played.fleet and played.lapsed(record, ("stalled",)):
        return "a reservation lapsed"
    if case.cut_off and not record.request.is_stored_client:
        return "a cap was unknown without Redis"
    return None
