"""What to do after a failure, and what to tell the client when nothing is left to do."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from proxy.config import Retry
from proxy.core.failure import FINAL_KINDS, Failure, ProxyError
from proxy.core.failure import FailureKind as Kind

_WORTH_REPEATING = {Kind.CONNECTION, Kind.SERVER, Kind.MALFORMED, Kind.RATE_LIMITED}
_TRANSIENT = _WORTH_REPEATING | {Kind.TIMEOUT}
TARGETS_FAULT = _TRANSIENT | {Kind.ACCOUNT}
_LONGEST_RETRY_AFTER = 3600
_MOST_DOUBLINGS = 32
_FLAWS = {
    Kind.MALFORMED: ("its answer is empty", 502, ""),
    Kind.CONTEXT: ("the prompt fills its context window", 400, "context_length_exceeded"),
    Kind.FILTERED: ("a content filter ended its answer", 400, "content_filter"),
}


class Recovery(Enum):
    RETRY = auto()
    NEXT_TARGET = auto()
    CONTINUE = auto()
    """The next target that can is asked to finish the text."""
    REPORT = auto()
    """This very failure is the client's answer."""


@dataclass(frozen=True, slots=True)
class FailedAttempt:
    failure: Failure
    recovery: Recovery
    committed: bool


def recover(
    failure: Failure,
    *,
    committed: bool,
    continuing: bool,
    can_continue: bool,
    primary: bool,
    may_retry: bool,
    max_wait: float,
    fallback_on: Collection[Kind],
) -> Recovery:
    """`committed` is about the attempt that failed. `continuing`: an earlier one had committed."""
    if committed:
        is_wanted = is_targets_fault(failure) or failure.kind in fallback_on
        return Recovery.CONTINUE if can_continue and is_wanted else Recovery.REPORT
    # The client did not write a continuation's request, so it is never told of its refusal.
    if not continuing:
        # What a fallback refuses may be that vendor's own taste, or the translation's fault.
        doubtful = failure.kind is Kind.REQUEST and not primary
        if failure.callers_key or not (doubtful or goes_on(failure.kind, fallback_on)):
            return Recovery.REPORT
    if failure.kind in _WORTH_REPEATING and may_retry and failure.wait <= max_wait:
        return Recovery.RETRY
    return Recovery.NEXT_TARGET


def backoff(failure: Failure, tries: int, rules: Retry, chance: float) -> float:
    """The wait after that many tries at a target: what it asked for, and a doubling jitter.

    `chance`, from 0 to 1, picks the jitter.
    """
    shortest = rules.backoff / 2
    longest = min(rules.backoff * 2 ** min(tries - 1, _MOST_DOUBLINGS), rules.max_wait)
    return min(failure.wait + shortest + chance * (longest - shortest), rules.max_wait)


def may_skip_backoff(failure: Failure, tries: int, rules: Retry) -> bool:
    """For a first retry that would keep a healthy target waiting, if nobody asked for a wait."""
    return tries == 1 and not failure.wait and "backoff" not in rules.model_fields_set


def goes_on(kind: Kind, fallback_on: Collection[Kind]) -> bool:
    """Whether the next target is tried after the primary has failed in this way."""
    return kind not in FINAL_KINDS or kind in fallback_on


def is_targets_fault(failure: Failure) -> bool:
    """Whether another target's answer after this failure is a rescue."""
    return failure.kind in TARGETS_FAULT


def flawed(target: str, kind: Kind) -> Failure:
    """The failure for an answer that finished with no error, but is empty or was filtered."""
    words, status, code = _FLAWS[kind]
    return Failure(kind, f"Target '{target}' failed: {words}.", status, code)


def all_disabled(route: str) -> ProxyError:
    message = (
        f"An operator has disabled every provider that could take this request on route '{route}'."
    )
    return ProxyError(503, "provider_disabled", message, True, {"retry-after": "30"})


def at_limits(wait: float) -> ProxyError:
    message = "Every available provider for this request is at its `limits`."
    return ProxyError(
        429, "rate_limit_exceeded", message, True, {"retry-after": str(math.ceil(wait))}
    )


def reported(failure: Failure, *, committed: bool) -> ProxyError:
    """The error for a failure that ended the request by itself."""
    # A request sent again after a broken stream can still fall back, whatever broke it.
    return _error(failure, retryable=committed and is_targets_fault(failure))


def exhausted(failures: Sequence[Failure]) -> ProxyError:
    """The error once every target has failed. It speaks of the first, which the client chose."""
    helps = any(each.kind in _TRANSIENT and each.wait != math.inf for each in failures)
    return _error(failures[0], retryable=helps and is_targets_fault(failures[0]))


def _error(failure: Failure, *, retryable: bool) -> ProxyError:
    headers = dict(failure.headers)
    if not 0 < failure.wait <= _LONGEST_RETRY_AFTER:
        # Anthropic's SDK sleeps for as long as it is told.
        headers = {name: it for name, it in headers.items() if not name.startswith("retry-after")}
    if 0 < failure.wait < math.inf:
        headers.setdefault("retry-after", str(math.ceil(min(failure.wait, _LONGEST_RETRY_AFTER))))
    code = failure.code or f"upstream_{failure.kind}"
    return ProxyError(failure.status, code, failure.message, retryable, headers, failure.body)
