"""What a request's calls should have added to the counters, going by what the operator did."""

from bench.soak import plan
from bench.soak.check.case import Case
from bench.soak.check.metrics.tally import Tally


def count(tally: Tally, case: Case) -> None:
    record, whole = case.record, case.ending == "whole"
    for ruling in record.rulings:
        if ruling.status == 200:
            tally.add("approvals_total", decision=[str(ruling.decision)])
        else:
            ends = {"timeout": True, "withdrawn": not whole, "error": ruling.status == 503}
            if ruling.decision and ruling.status is None:
                ends[ruling.decision] = True
            tally.add("approvals_total", decision=[end for end, may in ends.items() if may])
    asked = {ruling.secret for ruling in record.rulings}
    for arrival in record.arrivals if not whole else filter(None, [case.source]):
        for call in arrival.calls:
            if call.fate == "rule" or (call.fate in plan.ASKED and call.secret not in asked):
                tally.add(
                    "approvals_total", whole, decision=["rule" if call.fate == "rule" else "grant"]
                )
