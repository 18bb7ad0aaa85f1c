"""What clients have used."""

import asyncio
import base64
import heapq
import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import asdict

from proxy.core import periods
from proxy.core.admin import UsagePage, UsageView
from proxy.core.failure import bad_request
from proxy.core.turn import known_cost
from proxy.history import History, rollups
from proxy.history.database import Database
from proxy.history.sums import Sums
from proxy.server.admin.operations import NEXT, AdminRequest, Operation, Paging, required
from proxy.server.admin.times import Since, Until, period
from proxy.store import Store

_IN_THE_LEDGER = ("day", "client", "route", "target")
_GROUPS = (*_IN_THE_LEDGER, "model", "tag")
_ROWS_BETWEEN_PAUSES = 200

_Key = tuple[str, ...]
_Found = tuple[list[tuple[_Key, Sums]], Sums]
"""A page of groups with one more if there is one, and the total."""


class UsageFilter(Paging):
    cursor: Annotated[str, NEXT] = ""
    client: str = ""
    since: Since = ""
    until: Until = ""
    by: Annotated[
        str, Meta(description=f"Any of {', '.join(_GROUPS)}, with commas between them.")
    ] = ",".join(_IN_THE_LEDGER)

    def groups(self) -> _Key:
        groups = tuple(dict.fromkeys(each.strip() for each in self.by.split(",")))
        if not {*groups} <= {*_GROUPS}:
            raise bad_request(f"Each of `by` must be one of: {', '.join(_GROUPS)}.")
        return groups


@dataclass(frozen=True, slots=True)
class UsageApi:
    store: Store
    history: History | None

    def operations(self) -> list[Operation]:
        return [Operation("GET", "/admin/usage", self.usage, UsageFilter)]

    async def usage(self, request: AdminRequest[UsageFilter]) -> UsagePage:
        """Tokens and dollars in whole days of UTC, in the order of what they are grouped by."""
        wanted, by = request.params, request.params.groups()
        since, until = period(wanted.since, wanted.until, self.store.now())
        days, after = (periods.day_of(since), math.ceil(until / 86400) - 1), _key_in(wanted.cursor)
        if after and len(after) != len(by):
            raise bad_request("`cursor` is for another `by`.")
        read = self._from_ledger if {*by} <= {*_IN_THE_LEDGER} else self._from_history
        rows, total = await read(wanted, by, days, after)
        views = [_view(sums, dict(zip(by, key, strict=True))) for key, sums in rows[: wanted.limit]]
        cursor = _cursor_at(rows[wanted.limit - 1][0]) if len(rows) > wanted.limit else None
        return UsagePage(views, cursor, None if after else _view(total, {}))

    async def _from_ledger(
        self, wanted: UsageFilter, by: _Key, days: tuple[int, int], after: _Key
    ) -> _Found:
        """It is what budgets go by, and is whole even where history is not."""
        groups: defaultdict[_Key, Sums] = defaultdict(Sums)
        total, steps = Sums(), count(1)
        first, last = days[0], periods.name_of(days[1])
        day, by_day = "", bool(after) and by[0] == "day"
        if by_day:  # A later page then needs only its own days.
            first = max(first, periods.day_of(period(after[0], "", 0)[0]))
        async for row in self.store.ledger.usage(first):
            if row.day > last or (by_day and len(groups) > wanted.limit and row.day > day):
                break
            day, key = row.day, tuple(getattr(row, name) or "" for name in by)
            if key > after and wanted.client in ("", row.client):
                sums = Sums.of_ledger(row)
                groups[key], total = Sums.of([groups[key], sums]), Sums.of([total, sums])
            if next(steps) % _ROWS_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)
        return [(key, groups[key]) for key in heapq.nsmallest(wanted.limit + 1, groups)], total

    async def _from_history(
        self, wanted: UsageFilter, by: _Key, days: tuple[int, int], after: _Key
    ) -> _Found:
        named = periods.name_of(days[0]), periods.name_of(days[1])

        def read(db: Database) -> _Found:
            rows = rollups.usage(db, by, named, wanted.client, after, wanted.limit + 1)
            return rows, rollups.usage(db, (), named, wanted.client)[0][1]

        return await required(self.history).read(read)


def _view(sums: Sums, key: dict[str, str]) -> UsageView:
    usd, unpriced = known_cost(sums.usd, sums.unpriced), int(sums.unpriced)
    fields = asdict(sums.tokens)
    fields.update({name: value or None for name, value in key.items()})
    return UsageView(requests=int(sums.charges), usd=usd, unpriced=unpriced, **fields)


def _cursor_at(key: _Key) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(key)).decode()


def _key_in(cursor: str) -> _Key:
    if not cursor:
        return ()
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=_Key)
    except ValueError:
        raise bad_request("`cursor` is not one that this API gave out.") from None
