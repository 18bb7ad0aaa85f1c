"""The checker. It imports nothing from `proxy`, and goes only by what was written down."""

from collections import Counter

from bench.soak.check import answers, coverage, held, history, resources, stops
from bench.soak.check.case import Case
from bench.soak.check.memory import Growth, Level
from bench.soak.check.metrics import Metrics
from bench.soak.check.violation import Violation
from bench.soak.records import Round


class Checker:
    def __init__(self) -> None:
        self.violations: list[Violation] = []
        self.seen = Counter[coverage.Kind]()
        self.requests = 0
        self.metrics = Metrics()
        self.growth: Growth | None = None
        self._life: list[Level] = []

    def check(self, played: Round) -> None:
        cases = [Case.of(it, story, played) for story in played.stories for it in story.records]
        self.requests += len(cases)
        for case in cases:
            self.violations += [*answers.check(case), *held.check(case), *stops.check(case)]
            self.seen.update(coverage.kinds(case))
        self.violations += [*self.metrics.check(played, cases), *resources.check(played)]
        self.violations += history.check(played, cases)
        self.violations += [Violation("mishap", what) for what in played.mishaps]
        for deed, status in played.reloads:
            self.seen["operator", deed] += 1
            if status != (200 if deed == "reload" else 400):
                self.violations.append(Violation("mishap", f"a {deed} answered {status}"))
        self.seen["operator", "kill -9"] += len(played.kills)
        if played.kills and played.workers == 1:
            self._life.clear()
        self._life.append(Level.after(played, self._life[-1] if self._life else None))

    def conclude(self) -> None:
        """Judges what only a whole run can show."""
        self.growth = Growth(self._life)
        if not self.growth.levelled_off:
            self.violations.append(Violation("memory", str(self.growth)))
        for kind in coverage.REQUIRED:
            if not self.seen[kind]:
                self.violations.append(Violation("untested", f"never happened: {' '.join(kind)}"))
