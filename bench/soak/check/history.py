"""History agrees with what the clients saw, with the operator and with the ledger."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from bench.soak.check.case import Case
from bench.soak.check.metrics.requests import outcomes
from bench.soak.check.violation import Violation
from bench.soak.records import NEVER, Round


def check(played: Round, cases: Sequence[Case]) -> Iterator[Violation]:
    due = [it for it in cases if played.remembers(it.record, ("stalled", "writing"))]
    yield from _requests(played, due)
    yield from _audit(played, cases)
    if not played.kills:  # Each may have lost its last moment, and not the same one.
        yield from _totals(played, cases)


def _requests(played: Round, cases: Sequence[Case]) -> Iterator[Violation]:
    kept = {each["id"]: each for each in played.history.requests}
    if len(kept) < len(played.history.requests):
        yield Violation("history", "a request is there twice")
    for case in cases:
        headers = case.record.headers
        if not (told := headers.get("x-backstay-request-id")):
            continue
        if (record := kept.get(told)) is None:
            yield case.violation("history", "it is not there")
        elif record["outcome"] not in outcomes(case):
            yield case.violation("history", f"it is there as {record['outcome']}")
        elif (usd := headers.get("x-backstay-cost-usd")) and not _same(float(usd), record["usd"]):
            yield case.violation("history", f"it cost {usd}, and is there with {record['usd']}")


def _audit(played: Round, cases: Sequence[Case]) -> Iterator[Violation]:
    """These hold through a kill."""
    entries = [each["data"] for each in played.history.audit]
    decided = {(it["id"], it.get("decision")) for it in entries if it.get("decided_by") == "admin"}
    answered = {it["id"] for it in entries if it.get("action") == "decide" and it["status"] == 200}
    for case in cases:
        for ruling in case.record.rulings:
            is_there = (ruling.approval, ruling.decision) in decided
            if ruling.status == 409 and is_there:
                yield case.violation("false-409", f"the decision '{ruling.decision}' was applied")
            # If the holder died, the process that answered for it has the operator's action.
            vouched = ruling.approval in answered and case.record.place.life in played.kills
            if ruling.status == 200 and not (is_there or vouched):
                yield case.violation("history", f"the decision '{ruling.decision}' is not there")
    actions = Counter(it.get("action") for it in entries)
    orders = [it for story in played.stories for it in story.orders if it.acknowledged < NEVER]
    found = sum(actions[it] for it in ("cancel", "stop", "stop_client", "revoke_key"))
    if found < len(orders):
        yield Violation("history", f"{found} of {len(orders)} orders are there")


def _totals(played: Round, cases: Sequence[Case]) -> Iterator[Violation]:
    kept = played.history
    surely_read = sum(it.ending != "left" or bool(it.record.arrivals) for it in cases)
    if not surely_read <= len(kept.requests) <= len(cases):
        yield Violation("history", f"it has {len(kept.requests)} of {len(cases)} requests")
    usd = sum(each["usd"] for each in kept.requests)
    for query, rise in kept.spent.items():
        if not _same(rise, usd):
            yield Violation("history", f"its requests cost {usd}, and {query} rose by {rise}")


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, abs_tol=1e-9)
