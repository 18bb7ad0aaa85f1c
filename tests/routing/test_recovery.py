"""The step that follows each kind of failure."""

import math

import pytest

from proxy.config import Retry
from proxy.core.failure import Failure
from proxy.core.failure import FailureKind as Kind
from proxy.routing.recovery import Recovery, backoff, exhausted, recover

RETRY, NEXT, CONTINUE, REPORT = Recovery
USUAL = {
    "committed": False,
    "continuing": False,
    "can_continue": False,
    "primary": True,
    "may_retry": True,
    "max_wait": 5,
    "fallback_on": (),
}
SITUATIONS = [
    {},
    {"may_retry": False},
    {"primary": False},
    {"fallback_on": [*Kind]},
    {"continuing": True},
    {"committed": True},
    {"committed": True, "can_continue": True},
    {"committed": True, "can_continue": True, "fallback_on": [*Kind]},
]
STEPS = {  # One for each situation.
    Kind.CONNECTION: [RETRY, NEXT, RETRY, RETRY, RETRY, REPORT, CONTINUE, CONTINUE],
    Kind.SERVER: [RETRY, NEXT, RETRY, RETRY, RETRY, REPORT, CONTINUE, CONTINUE],
    Kind.MALFORMED: [RETRY, NEXT, RETRY, RETRY, RETRY, REPORT, CONTINUE, CONTINUE],
    Kind.RATE_LIMITED: [RETRY, NEXT, RETRY, RETRY, RETRY, REPORT, CONTINUE, CONTINUE],
    Kind.TIMEOUT: [NEXT, NEXT, NEXT, NEXT, NEXT, REPORT, CONTINUE, CONTINUE],
    Kind.ACCOUNT: [NEXT, NEXT, NEXT, NEXT, NEXT, REPORT, CONTINUE, CONTINUE],
    Kind.CONTEXT: [NEXT, NEXT, NEXT, NEXT, NEXT, REPORT, REPORT, CONTINUE],
    Kind.REQUEST: [REPORT, REPORT, NEXT, NEXT, NEXT, REPORT, REPORT, CONTINUE],
    Kind.FILTERED: [REPORT, REPORT, REPORT, NEXT, NEXT, REPORT, REPORT, CONTINUE],
}


@pytest.mark.parametrize("kind", Kind)
def test_each_kind_in_each_situation(kind):
    assert [recover(Failure(kind, ""), **USUAL | it) for it in SITUATIONS] == STEPS[kind]


@pytest.mark.parametrize(("wait", "step"), [(5, RETRY), (5.1, NEXT), (math.inf, NEXT)])
def test_a_long_wait_is_not_waited_for(wait, step):
    assert recover(Failure(Kind.RATE_LIMITED, "", wait=wait), **USUAL) is step


def test_the_callers_own_key_is_the_callers_to_mend():
    assert recover(Failure(Kind.ACCOUNT, "", callers_key=True), **USUAL) is REPORT


@pytest.mark.parametrize(
    ("kinds", "retryable"),
    [
        ([Kind.SERVER, Kind.ACCOUNT], True),
        ([Kind.ACCOUNT, Kind.TIMEOUT], True),
        ([Kind.ACCOUNT, Kind.ACCOUNT], False),
        ([Kind.CONTEXT, Kind.SERVER], False),
    ],
)
def test_when_all_have_failed_the_first_is_reported(kinds, retryable):
    error = exhausted([Failure(kind, f"number {at}") for at, kind in enumerate(kinds)])
    assert (error.message, error.retryable) == ("number 0", retryable)


@pytest.mark.parametrize(
    ("asked", "tries", "shortest", "longest"),
    [(0, 1, 0.5, 1), (0, 3, 0.5, 4), (0, 10_000, 0.5, 5), (2, 1, 2.5, 3), (4.75, 1, 5, 5)],
)
def test_a_backoff_adds_a_doubling_jitter_up_to_the_longest_wait(asked, tries, shortest, longest):
    failure, rules = Failure(Kind.SERVER, "", wait=asked), Retry(backoff="1s", max_wait="5s")
    assert [backoff(failure, tries, rules, chance) for chance in (0, 1)] == [shortest, longest]
