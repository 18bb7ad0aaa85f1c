"""The targets that one request has yet to try, and how the others failed."""

from dataclasses import dataclass

from proxy.config import Target
from proxy.core.failure import Failure, FailureKind
from proxy.relay.context import RequestContext
from proxy.relay.delivery import Delivery
from proxy.routing import recovery
from proxy.translation.upstream_request import UpstreamRequest


@dataclass(frozen=True, slots=True)
class Postponed:
    """Where a request's tries at a sick target stood when it went on to the next."""

    target: Target
    failure: Failure
    tries: int
    retry_at: float
    """By `time.monotonic`."""


class TargetQueue:
    """Making a target's request may take a while. A cancel in that time changes nothing here."""

    def __init__(self, context: RequestContext, delivery: Delivery) -> None:
        self._health = context.services.health
        self._disabled = context.services.store.providers.disabled
        self._model, self._caller = context.request.model, context.caller
        self._fallback_on = context.route.fallback_on
        self._delivery = delivery
        self._first_choice = context.plan.first_choice
        self._untried = list(context.plan.targets)
        self._passed_over: list[Target] = []
        """Those that were down or full. They come last, so a breaker never refuses a request."""
        self._postponed: list[Postponed] = []
        self._tried: dict[str, Failure | None] = {}
        """In the order of their first tries. None for one that has not given up."""
        self.waits: list[float] = []
        """For each target that was at its provider's limits, how long until it has room."""

    @property
    def failures(self) -> list[Failure]:
        return [failure for failure in self._tried.values() if failure]

    async def next_healthy(self) -> tuple[Target, UpstreamRequest] | None:
        while target := next(filter(self._is_due, self._untried), None):
            variant = self._delivery.planned(target)
            if variant is None and self._is_available(target):
                variant = await self._delivery.variant(target)
            self._untried.remove(target)
            if not self._is_available(target):
                self._passed_over.append(target)
            elif variant:
                self._tried[target.name] = None
                return target, variant
        return None

    async def last_resort(self) -> tuple[Target, UpstreamRequest, Postponed | None] | None:
        """The targets that have attempts left come before those that are known to be down."""
        is_full = self._health.is_full
        while self._postponed:
            earlier = self._postponed.pop(0)
            variant = await self._delivery.variant(earlier.target)
            if variant and not is_full(earlier.target):
                self._tried[earlier.target.name] = None
                return earlier.target, variant, earlier
        while target := next((each for each in self._passed_over if not is_full(each)), None):
            variant = await self._delivery.variant(target)
            if not is_full(target):
                self._passed_over.remove(target)
                if variant:
                    self._tried[target.name] = None
                    return target, variant, None
        return None

    def postpone(self, retries: Postponed) -> None:
        self._postponed.append(retries)

    def note_failure(self, target: Target, failure: Failure) -> None:
        self._tried[target.name] = failure

    def note_skip(self, target: Target) -> None:
        del self._tried[target.name]

    @property
    def has_passed_over(self) -> bool:
        return any(map(self._is_enabled, self._passed_over))

    def put_back(self, target: Target) -> None:
        self._untried.insert(0, target)

    def keep_only_for(self, kind: FailureKind) -> None:
        """After a failure that ends a request, only the targets kept for it are left."""
        self._untried = [each for each in self._untried if kind in each.only_for]
        self._passed_over = [each for each in self._passed_over if kind in each.only_for]
        self._postponed = [each for each in self._postponed if kind in each.target.only_for]

    def is_spent(self) -> bool:
        """Whether a time-out would leave no target to go on to, but those that have just failed."""
        for target in self._untried:
            if self._is_enabled(target) and self._would_be_due(target, FailureKind.TIMEOUT):
                return False
        return not self.has_passed_over

    async def has_other(self, than: Target, after: FailureKind) -> bool:
        """Whether another target could still answer, if this one failed in that way."""
        goes_on = recovery.goes_on(after, self._fallback_on)
        if goes_on and any(name != than.name and not it for name, it in self._tried.items()):
            return True
        postponed = (each.target for each in self._postponed)
        for target in filter(self._is_enabled, (*self._untried, *postponed, *self._passed_over)):
            is_due = self._would_be_due(target, after) if goes_on else after in target.only_for
            if is_due and not self._health.is_full(target) and await self._delivery.variant(target):
                return True
        return False

    async def has_healthy(self, after: FailureKind) -> bool:
        """Whether a healthy target would start at once, if this one gave up in that way."""
        for target in filter(self._is_enabled, [*self._untried]):
            is_due = self._would_be_due(target, after)
            if is_due and self._is_available(target) and await self._delivery.variant(target):
                return True
        return False

    def _is_enabled(self, target: Target) -> bool:
        return target.provider not in self._disabled

    def _is_available(self, target: Target) -> bool:
        health = self._health
        return not health.is_full(target) and health.admits(target, self._model, self._caller)

    def _would_be_due(self, target: Target, after: FailureKind) -> bool:
        return after in target.only_for or self._is_due(target)

    def _is_due(self, target: Target) -> bool:
        """A target that is passed over counts as failing in the way that opened its breaker."""
        if not target.only_for or target is self._first_choice:
            return True
        if self.waits and FailureKind.RATE_LIMITED in target.only_for:
            return True
        why_down = self._health.why_down
        outages = (why_down(each, self._model, self._caller) for each in self._passed_over)
        return any(kind in target.only_for for kind in (*outages, *(f.kind for f in self.failures)))
