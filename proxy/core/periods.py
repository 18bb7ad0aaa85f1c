"""Budget periods in UTC, as numbers of days since 1970. A week starts on Monday."""

import calendar
from datetime import timedelta

from proxy.core.ledger import FIRST_DAY, Period

_DAY = 86400


def day_of(now: float) -> int:
    return int(now // _DAY)


def name_of(day: int) -> str:
    return (FIRST_DAY + timedelta(day)).isoformat()


def first_day(per: Period, now: float) -> int:
    return _span(per, day_of(now))[0]


def resets_at(per: Period, now: float) -> float:
    return float(sum(_span(per, day_of(now))) * _DAY)


def _span(per: Period, day: int) -> tuple[int, int]:
    """The period's first day, and its length."""
    today = FIRST_DAY + timedelta(day)
    match per:
        case Period.DAY:
            return day, 1
        case Period.WEEK:
            return day - today.weekday(), 7
        case Period.MONTH:
            return day - today.day + 1, calendar.monthrange(today.year, today.month)[1]
