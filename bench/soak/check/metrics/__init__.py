"""Between two quiet points of one process, each counter rose by what was seen from outside."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from bench.soak.check.case import Case
from bench.soak.check.metrics import approvals, attempts, requests
from bench.soak.check.metrics.tally import Series, Tally, views
from bench.soak.check.violation import Violation
from bench.soak.plan import ASKED
from bench.soak.records import Round

_SAMPLE = re.compile(r"^backstay_(\w+(?<!_bucket))(?:\{(.*)\})? (\S+)$", re.MULTILINE)
_LABEL = re.compile(r'(\w+)="([^"]*)"')
_TURN = re.compile(rb'"id": ?"(\w+)"[^\n]*?"outcome": ?"(\w+)"')
_AT_REST = {"requests_in_flight": 0, "approvals_pending": 0, "store_up": 1}


class Metrics:
    def __init__(self) -> None:
        self.exact = self.bounded = 0
        self._orphans = 0
        self._before: dict[int, Counter[Series]] = {}

    def check(self, played: Round, cases: Sequence[Case]) -> Iterator[Violation]:
        yield from _logged(played.log, cases)
        # Any replica counts the calls that a silent process held, whenever their leases lapse.
        for case in cases if played.fleet else ():
            asked = sum(it in ASKED for it in case.record.request.fates)
            if asked and (not played.remembers(case.record) or played.lapsed(case.record)):
                self._orphans += asked
        scraped = {boot: _scraped(text) for boot, text in played.metrics.items()}
        for boot, now in scraped.items():
            seen = self._tally(played, [it for it in cases if it.record.place.boot == boot])
            yield from self._compare(self._before.get(boot, Counter()), now, seen)
        self._before = scraped

    def _compare(
        self, before: Counter[Series], now: Counter[Series], seen: Tally
    ) -> Iterator[Violation]:
        for gauge, value in _AT_REST.items():
            if now.get((gauge,)) != value:
                yield Violation("metrics", f"{gauge} is {now.get((gauge,))} at a quiet point")
        for series in sorted({*now, *seen.most}):
            rise, least, most = now[series] - before[series], seen.least[series], seen.most[series]
            if series[0] in _AT_REST or not (rise or most):
                continue
            self.exact += least == most
            self.bounded += least != most
            if not least <= rise <= most:
                expected = least if least == most else f"{least} to {most}"
                yield Violation("metrics", f"{' '.join(series)} rose by {rise}, not {expected}")

    def _tally(self, played: Round, cases: Sequence[Case]) -> Tally:
        seen, doubtful = Tally(), Tally()
        for case in cases:
            for part in (requests, attempts, approvals):
                part.count(seen if played.remembers(case.record) else doubtful, case)
            if case.ending == "killed":  # Its client may have been told nothing of these.
                doubtful.add("rescues_total", route=[case.record.request.route])
        doubtful.add("approvals_total", by=self._orphans, decision=["withdrawn"])
        seen.most += doubtful.most
        return seen


def _logged(log: bytes, cases: Sequence[Case]) -> Iterator[Violation]:
    """A counter cannot tell which request it got wrong, but the log can."""
    logged = {id_.decode(): outcome.decode() for id_, outcome in _TURN.findall(log)}
    for case in cases:
        outcome = logged.get(case.record.headers.get("x-backstay-request-id", ""))
        if outcome and case.ending != "killed" and outcome not in (seen := requests.outcomes(case)):
            yield case.violation("metrics", f"it is logged as {outcome}, not {' or '.join(seen)}")


def _scraped(text: str) -> Counter[Series]:
    """Each view of a metric, summed over the labels that the view leaves out."""
    sums = Counter[Series]()
    for name, labels, value in _SAMPLE.findall(text):
        named = dict(_LABEL.findall(labels))
        if name in _AT_REST:
            sums[name,] = int(float(value))
        for series in views(name, named):
            sums[series] += int(float(value))
    return sums
