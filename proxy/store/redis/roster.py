"""The replicas that share a server, and having them reload."""

import asyncio
import os
from collections.abc import Collection
from contextlib import suppress

from msgspec.json import decode, encode
from msgspec.structs import replace

from proxy.core.fleet import ReloadOutcome, ReplicaView
from proxy.deadlines import Deadline
from proxy.store.fleet import Member
from proxy.store.redis.runner import StepRunner

_ANSWER_SECONDS = 10.0
_POLL_SECONDS = 0.05


class RedisRoster:
    def __init__(self, runner: StepRunner) -> None:
        self.id = runner.replica
        self._runner = runner
        self._member: Member | None = None
        self._orders: dict[str, asyncio.Task[None]] = {}
        """By ticket. The server repeats an order until it has the outcome."""

    def enrol(self, member: Member) -> None:
        self._member = member

    def own_view(self) -> str | None:
        return encode(self._member.describe()).decode() if self._member else None

    async def leave(self) -> None:
        self._member = None
        for task in self._orders.values():
            task.cancel()
        await asyncio.gather(*self._orders.values(), return_exceptions=True)
        self._runner.enqueue("leave_roster", vital=True, id=self.id)

    async def forget_dead(self) -> None:
        """A worker that was replaced would else be waited for, and reported as silent."""
        if member := self._member:
            for replica in filter(member.has_outlived, await self.replicas()):
                await self._runner.run("leave_roster", id=replica.id)

    async def replicas(self) -> list[ReplicaView]:
        return [_view(*each) for each in await self._runner.run("roster")]

    async def reload(self, group: str | None) -> list[ReloadOutcome]:
        await self.forget_dead()
        ticket = os.urandom(8).hex()
        found = await self._runner.run_with_deadline("order_reload", ticket=ticket, group=group)
        asked = [_view(*each) for each in found]
        awaited = {each.id for each in asked if each.health not in ("silent", "unknown")}
        outcomes: dict[str, ReloadOutcome] = {}
        with suppress(TimeoutError), Deadline(_ANSWER_SECONDS):
            while awaited - outcomes.keys():
                await asyncio.sleep(_POLL_SECONDS)
                for text in await self._runner.run("reload_outcomes", ticket=ticket):
                    outcome = decode(text, type=ReloadOutcome)
                    outcomes[outcome.replica.id] = outcome
        return [outcomes.get(each.id) or _unanswered(each) for each in asked]

    def obey(self, tickets: Collection[str]) -> None:
        if member := self._member:
            self._orders = {
                ticket: task
                for ticket, task in self._orders.items()
                if ticket in tickets or not task.done()
            }
            for ticket in set(tickets) - self._orders.keys():
                self._orders[ticket] = asyncio.create_task(self._reload(member, ticket))

    async def _reload(self, member: Member, ticket: str) -> None:
        outcome = await member.reload_here()
        view, text = encode(outcome.replica).decode(), encode(outcome).decode()
        self._runner.enqueue("report_reload", vital=True, ticket=ticket, view=view, outcome=text)


def _view(replica: str, text: str | None, heard: int) -> ReplicaView:
    view = decode(text, type=ReplicaView) if text else ReplicaView(replica)
    return view if heard else replace(view, health="silent")


def _unanswered(replica: ReplicaView) -> ReloadOutcome:
    if replica.health == "unknown":
        error = "It is of an earlier release. Reload it by itself, or send it SIGHUP."
        return ReloadOutcome(replica, "unsupported", error=error)
    error = "It did not answer. If it is back within two minutes, it reloads then."
    return ReloadOutcome(replica, "no_answer", error=error)
