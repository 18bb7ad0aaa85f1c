"""The operator: cancels, stops, reloads, and gives out budgets and keys, and writes down when."""

import asyncio
import json
import time

from bench.soak import plan
from bench.soak.admin import Admin
from bench.soak.plan import Request
from bench.soak.providers import Providers
from bench.soak.records import REACH, AdminCall, Order, Story
from bench.soak.upheavals import Upheavals

_BAD_FILES = ("routes: [", "providers: {}\nroutes: []\nno_such_key: 1")


class Operator:
    def __init__(self, admin: Admin, upheavals: Upheavals, providers: Providers) -> None:
        self._admin, self._upheavals, self._providers = admin, upheavals, providers

    async def prepare(self, request: Request, story: Story) -> None:
        """Makes the client and the budget that a story needs before its first request."""
        usd = (request.affords - 0.5) * plan.PRICE
        if not request.is_stored_client:
            if request.affords:
                await self._admin.insist("POST", f"{_stoppable(request)}/budget", {"usd": usd})
            return
        budget = {"budget": {"usd": usd, "per": "month"}} if request.affords else {}
        await self._admin.insist("POST", "clients", {"name": request.client, **budget}, done=409)
        story.issue = Order("issue", time.monotonic())
        call = await self._admin.insist("POST", f"clients/{request.client}/keys")
        story.key = json.loads(call.body)
        await self._acknowledged(story.issue, call)
        await asyncio.sleep(REACH)

    async def clear_up(self, request: Request) -> None:
        if request.is_stored_client:
            await self._admin.insist("DELETE", f"clients/{request.client}", done=404)
        elif request.affords:  # Or its cap would keep it for good.
            await self._admin.insist("DELETE", _stoppable(request), done=404)

    async def order(self, request: Request, deed: str, story: Story) -> None:
        story.orders.append(order := Order(deed, time.monotonic()))
        if deed == "revoke":
            path = f"clients/{request.client}/keys/{story.key['id']}"
            call = await self._admin.insist("DELETE", path, done=404)
        elif deed == "cancel":
            path = f"sessions/{request.client}:{request.session}/cancel"
            call = await self._admin.insist("POST", path)
        else:
            call = await self._admin.insist("POST", f"{_stoppable(request)}/stop")
        await self._acknowledged(order, call)
        if deed == "crash":
            await self._upheavals.crash()

    async def resume(self, request: Request, stop: Order) -> None:
        stop.lifting = time.monotonic()
        stop.lifted = (await self._admin.insist("POST", f"{_stoppable(request)}/resume")).ended

    async def reload(self, deed: str, nth: int) -> None:
        upheavals = self._upheavals
        async with upheavals.no_restart:
            upheavals.edition += deed == "reload"
            for replica in self._admin.replicas:
                bad = _BAD_FILES[upheavals.edition % len(_BAD_FILES)]
                replica.config.write_text(upheavals.config(replica) if deed == "reload" else bad)
            call = await self._admin.call("POST", "reload", nth=nth)
            self._admin.round.reloads.append((deed, call.status))

    async def _acknowledged(self, order: Order, call: AdminCall) -> None:
        order.acknowledged, order.at = call.ended, call.place
        await self._providers.fence()
        order.fenced = time.monotonic()


def _stoppable(request: Request) -> str:
    if request.client == "solo":
        return "clients/solo"
    return f"sessions/{request.client}:{request.parent or request.session}"
