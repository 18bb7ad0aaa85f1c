"""One target's breaker, and its budget of retries."""

from collections import deque
from dataclasses import dataclass, field

from proxy.config import Breaker
from proxy.core.failure import FailureKind

LONGEST_REST = 600.0
"""However long a provider asks for. One trial request in this time is no burden."""

_WINDOW = 10
_FREE_RETRIES = 10
_RETRY_SHARE = 0.2


@dataclass(slots=True)
class Circuit:
    failures: int = 0
    """The requests that have failed in a row."""
    losses: int = 0
    """The hedges that it has lost since its last content."""
    era: int = 0
    """How often it has opened or closed. A request speaks only for the era that it began in."""
    is_open: bool = False
    until: float = 0.0
    reason: FailureKind | None = None
    """How the last request failed."""
    trial: object = None
    """The request that is finding out whether the target is back."""

    def admits(self, now: float) -> bool:
        return not self.is_open or (now >= self.until and self.trial is None)

    def failed(self, kind: FailureKind, now: float, rest: float, rules: Breaker) -> None:
        """`rest` is a Retry-After too long to wait out, or 0."""
        self.failures += 1
        self.reason = kind
        if rest or self.is_open or self.failures >= rules.failures:
            self._open(rest_until(now, rest, rules))

    def lost(self, now: float, rules: Breaker) -> None:
        self.losses += 1
        if self.is_open or self.losses >= rules.failures:
            self.reason = FailureKind.TIMEOUT
            self._open(now + rules.cooldown)

    def responded(self) -> None:
        """Content closes it at once. The count stands until an answer is whole."""
        self.era, self.is_open, self.until, self.trial = self.era + 1, False, 0.0, None

    def _open(self, until: float) -> None:
        self.era += not self.is_open
        self.is_open, self.until = True, max(self.until, until)


def rest_until(now: float, asked: float, rules: Breaker) -> float:
    """`asked` is the provider's Retry-After, or 0."""
    return now + (min(asked, LONGEST_REST) or rules.cooldown)


@dataclass(slots=True)
class RetryBudget:
    """Keeps retries from multiplying an outage: in any ten seconds, ten and a fifth of the load."""

    _seconds: deque[list[int]] = field(default_factory=deque)
    """Each recent second, with its requests and its retries."""

    def count_request(self, now: float) -> None:
        self._current(now)[1] += 1

    def take(self, now: float) -> bool:
        """Counts a retry, if there is room for one."""
        current = self._current(now)
        _, requests, retries = map(sum, zip(*self._seconds, strict=True))
        has_room = bool(retries + 1 <= _FREE_RETRIES + _RETRY_SHARE * requests)
        current[2] += has_room
        return has_room

    def _current(self, now: float) -> list[int]:
        seconds, second = self._seconds, int(now)
        if not seconds or seconds[-1][0] != second:
            while seconds and not 0 < second - seconds[0][0] < _WINDOW:
                seconds.popleft()
            seconds.append([second, 0, 0])
        return seconds[-1]
