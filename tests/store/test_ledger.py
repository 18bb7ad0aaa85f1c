"""Limits, budgets and usage, in every store."""

from datetime import UTC, datetime
from itertools import count

import pytest

from proxy.core.ledger import Charge, Claim, Period, Refusal, UsageRow
from proxy.core.usage import Usage

NUMBERS = count()


@pytest.fixture
def state(any_state):
    return any_state


def claim(client="red", **limits):
    return Claim(str(next(NUMBERS)), client, **limits)


async def refusal(store, claim):
    return (await store.admit(None, None, claim.client, claim)).refusal


def charge(store, tokens=0, usd=0.0, client="red"):
    store.ledger.charge(Charge(client, "main", "a", Usage(tokens), usd))


async def test_requests_are_counted_in_a_sliding_minute_and_refusals_are_not(opened, clock):
    async with opened() as store:
        seen = []
        for wait in (0, 40, 10, 10, 1):
            clock.now += wait
            seen.append(await refusal(store, claim(requests=2)))
        limit = "requests_per_minute"
        assert seen == [None, None, Refusal(limit, 10), None, Refusal(limit, 39)]
        assert await refusal(store, claim("blue", requests=2)) is None


async def test_tokens_bar_requests_until_enough_of_them_are_a_minute_old(opened, clock):
    async with opened(clients={"red": {"key": "k", "limits": {"tokens_per_minute": 100}}}) as store:
        for tokens in (10, 50, 50):
            assert await refusal(store, claim(tokens=100)) is None
            charge(store, tokens)
            clock.now += 10
        assert await refusal(store, claim(tokens=100)) == Refusal("tokens_per_minute", 40)
        clock.now += 40
        assert await refusal(store, claim(tokens=100)) is None


async def test_a_place_is_held_until_it_is_released(opened):
    first, second = claim(concurrent=1), claim(concurrent=1)
    async with opened() as store:
        assert await refusal(store, first) is None
        assert (await refusal(store, second)).limit == "concurrent"
        store.ledger.release(second)
        assert (await refusal(store, claim(concurrent=1))).limit == "concurrent"
        store.ledger.release(first)
        assert await refusal(store, claim(concurrent=1)) is None


@pytest.mark.parametrize(
    ("per", "first", "next_first"),
    [
        (Period.DAY, (2, 9), (2, 10)),
        (Period.WEEK, (2, 7), (2, 14)),
        (Period.MONTH, (2, 1), (3, 1)),
    ],
)
async def test_a_budget_holds_to_the_last_second_of_its_period(
    opened, clock, per, first, next_first
):
    start, end = (datetime(2028, *day, tzinfo=UTC).timestamp() for day in (first, next_first))
    async with opened() as store:
        for clock.now in (start - 1, start, end - 1):
            assert await refusal(store, claim(usd=2, per=per)) is None
            charge(store, usd=1)
        assert (await refusal(store, claim(usd=2, per=per))).limit == "budget"
        assert await store.ledger.spent("red", per) == 2
        clock.now = end
        assert await refusal(store, claim(usd=2, per=per)) is None


async def test_usage_is_summed_by_day_and_client(opened, clock):
    async with opened() as store:
        for client in ("red", None, "red"):
            charge(store, 10, 0.25, client)
        clock.now += 86400
        charge(store, 1)
        assert [row async for row in store.ledger.usage(0)] == [
            UsageRow("2027-01-15", None, "main", "a", 1, 10, 0, 0, 0, 0.25),
            UsageRow("2027-01-15", "red", "main", "a", 2, 20, 0, 0, 0, 0.5),
            UsageRow("2027-01-16", "red", "main", "a", 1, 1, 0, 0, 0, 0),
        ]
