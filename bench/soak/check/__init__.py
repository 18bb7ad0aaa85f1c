"""The checker. It imports nothing from `proxy`, and goes only by what was written down."""

from collections import Counter
from collections.abc import Iterator

from bench.soak.check import answers, budgets, coverage, held, history, hooks, resources, stops
from bench.soak.check.case import Case
from bench.soak.check.memory import Growth, Level
from bench.soak.check.metrics import Metrics
from bench.soak.check.violation import Violation
from bench.soak.records import REACH, Round


class Checker:
    def __init__(self, *, fleet: bool) -> None:
        self.required = coverage.required(fleet=fleet)
        self.violations: list[Violation] = []
        self.seen = Counter[coverage.Kind]()
        self.requests = 0
        self.metrics = Metrics()
        self.growth: Growth | None = None
        self._life: list[Level] = []
        self._counted = 0

    def check(self, played: Round) -> None:
        cases = [Case.of(it, story, played) for story in played.stories for it in story.records]
        self.requests += len(cases)
        for case in cases:
            self.violations += [*answers.check(case), *held.check(case), *stops.check(case)]
            self.seen.update(coverage.kinds(case))
        self.violations += [*self.metrics.check(played, cases), *resources.check(played)]
        self.violations += [*history.check(played, cases), *budgets.check(cases)]
        self.violations += [*hooks.check(played), *_failed_calls(played)]
        self.violations += [Violation("mishap", what) for what in played.mishaps]
        for deed, status in played.reloads:
            self.seen["operator", deed] += 1
            if status not in (200 if deed == "reload" else 400, 503, None):
                self.violations.append(Violation("mishap", f"a {deed} answered {status}"))
        if played.fleet:
            self.seen.update(coverage.logged(played.log))
        if played.life != self._counted:
            self._life, self._counted = [], played.life
        self._life.append(Level.after(played, self._life[-1] if self._life else None))

    def conclude(self) -> None:
        """Judges what only a whole run can show."""
        self.growth = Growth(self._life)
        if not self.growth.levelled_off:
            self.violations.append(Violation("memory", str(self.growth)))
        for kind in sorted(self.required):
            if not self.seen[kind]:
                self.violations.append(Violation("untested", f"never happened: {' '.join(kind)}"))


def _failed_calls(played: Round) -> Iterator[Violation]:
    """An admin call may fail only with its process, its store, or the holder of its call."""
    holders = {f"POST approvals/{it.approval}": by for by in played.records() for it in by.rulings}
    for call in played.failed_calls:
        lives, holder = [call.place.life], holders.get(call.what)
        if call.status and holder:
            lives.append(holder.place.life)
        ended = any(played.has_ended(life, call.ended) for life in lives)
        took = call.ended - call.sent
        troubled = any(
            played.cut_off(life, call.sent, call.ended)
            or took - played.in_touch(life, call.sent, call.ended) > REACH
            for life in lives
        )
        slow_disk = took > REACH and b"state file is not responding" in call.body
        if not (ended or slow_disk or (call.status and troubled)):
            yield Violation("mishap", f"{call.what} answered {call.status}: {call.body.decode()}")
