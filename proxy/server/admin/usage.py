"""The clients, and what they have used."""

import base64
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from proxy.config import Config
from proxy.core import periods
from proxy.core.admin import Page, UsageView
from proxy.core.failure import bad_request
from proxy.core.ledger import FIRST_DAY, Period, UsageKey
from proxy.server.admin.operations import NEXT, AdminRequest, Operation, Paging, page_of
from proxy.store import Store


class UsageFilter(Paging):
    cursor: Annotated[str, NEXT] = ""
    client: str = ""
    since: Annotated[date, Meta(description="The first day, in UTC.")] = FIRST_DAY


class BudgetView(Struct):
    usd: float
    per: Period
    spent: float
    resets_at: float


class ClientStanding(Struct):
    name: str
    stopped: bool
    budget: BudgetView | None


@dataclass(frozen=True, slots=True)
class UsageApi:
    config: Config
    store: Store

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/admin/usage", self.usage, UsageFilter),
            Operation("GET", "/admin/clients", self.list_clients, Paging),
        ]

    async def usage(self, request: AdminRequest[UsageFilter]) -> Page[UsageView]:
        """Tokens and dollars by day, client, route and target, the oldest day first."""
        wanted, after = request.params, _key_in(request.params.cursor)
        rows: list[UsageView] = []
        async for row in self.store.ledger.usage(max((wanted.since - FIRST_DAY).days, after[0])):
            if row.key > after and wanted.client in ("", row.client):
                if len(rows) == wanted.limit:
                    return Page(rows, _cursor_at(rows[-1].key))
                rows.append(UsageView.of(row))
        return Page(rows, None)

    async def list_clients(self, request: AdminRequest[Paging]) -> Page[ClientStanding]:
        """The config's clients, in its order."""
        names, stopped = list(self.config.clients), await self.store.stopped_clients()
        positions = {name: at for at, name in enumerate(names)}
        page = page_of(names, request.params, positions.__getitem__)
        clients = [ClientStanding(it, it in stopped, await self._budget(it)) for it in page.data]
        return Page(clients, page.next)

    async def _budget(self, client: str) -> BudgetView | None:
        if (budget := self.config.clients[client].budget) is None:
            return None
        spent = await self.store.ledger.spent(client, budget.per)
        ends = periods.resets_at(budget.per, self.store.now())
        return BudgetView(budget.usd, budget.per, spent, ends)


def _cursor_at(key: UsageKey) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(key)).decode()


def _key_in(cursor: str) -> UsageKey:
    if not cursor:
        return 0, "", "", ""
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=UsageKey)
    except ValueError:
        raise bad_request("`cursor` is not one that this API gave out.") from None
