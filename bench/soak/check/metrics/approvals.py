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
            ends = {"timeout": True, "withdrawn": not whole, "error": case.cut_off}
            ends["withdrawn"] |= case.played.lapsed(record)
            ends["error"] |= ruling.status == 503
            if ruling.decision and ruling.status in (503, None):
                ends[ruling.decision] = True
            tally.add("approvals_total", decision=[end for end, may in ends.items() if may])
    asked = {ruling.secret for ruling in record.rulings}
    for arrival in record.arrivals if not whole else filter(None, [case.source]):
        for call in arrival.calls:
            if call.fate == "rule":
                tally.add("approvals_total", whole, decision=["rule"])
            elif call.fate in plan.ASKED and call.secret not in asked:
                unasked = ["grant", "error"] if case.cut_off else ["grant"]
                # A process that is killed may not have told of a call that it held.
                unasked += ["timeout", "withdrawn"] * (record.place.life in case.played.kills)
                tally.add("approvals_total", whole, decision=unasked)
