"""Gives events to the receivers that want them. It outlives a reload, and so do their backlogs."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from pydantic import SecretStr

from proxy.config import Config
from proxy.config.secrets import KnownSecrets
from proxy.core.clock import Clock
from proxy.notify.markup import Markup
from proxy.notify.wording import Wording
from proxy.store import Store, StoreError
from proxy.telemetry.events import (
    ApprovalResolved,
    BudgetExceeded,
    BudgetWarning,
    Bus,
    InternalEvent,
    TargetUp,
)
from proxy.telemetry.tasks import RunningTasks

if TYPE_CHECKING:
    from proxy.notify.receiver import Receiver

_ASKING_SECONDS = 1.0


class Notifier:
    def __init__(self, store: Store, bus: Bus, clock: Clock) -> None:
        self._store, self._bus, self._clock = store, bus, clock
        self._receivers: dict[SecretStr, Receiver] = {}
        self._secrets = KnownSecrets()
        self._subscribed: set[str] = set()
        self._tasks = RunningTasks()

    def configure(self, config: Config) -> None:
        self._secrets.configure(config)
        before, self._receivers = self._receivers, {}
        for number, entry in enumerate(config.notify):
            from proxy.notify.receiver import Receiver

            if twin := self._receivers.get(entry.url):
                twin.types |= entry.event_types
                continue
            receiver = before.pop(entry.url, None) or Receiver(entry, self._bus)
            receiver.name, receiver.types = f"notify[{number}]", entry.event_types
            markup = Markup(receiver.service.is_html, self._secrets.current)
            receiver.wording = Wording(markup, config.public_url, self._clock)
            self._receivers[entry.url] = receiver
        for receiver in before.values():
            self._tasks.start(receiver.close())
        for receiver in self._receivers.values():
            if new := {*receiver.types, ApprovalResolved.type, TargetUp.type} - self._subscribed:
                self._subscribed |= new
                self._bus.subscribe_to_types(self._on_event, new.__contains__)

    async def close(self) -> None:
        await asyncio.gather(*self._tasks)
        await asyncio.gather(*(each.close() for each in self._receivers.values()))

    def _on_event(self, event: InternalEvent) -> None:
        if isinstance(event, TargetUp):
            self._tasks.start(self._tell_if_news(event))
            return
        if isinstance(event, ApprovalResolved):
            for receiver in self._receivers.values():
                receiver.backlog.calls.pop(event.approval.id, None)
        self._tell(event)

    async def _tell_if_news(self, event: TargetUp) -> None:
        """Each replica finds out for itself that a target is down, or up."""
        with suppress(StoreError, TimeoutError):  # Better twice than never.
            async with asyncio.timeout(_ASKING_SECONDS):
                if not await self._store.is_news(f"{event.provider}/{event.model}", event.type):
                    return
        self._tell(event)

    def _tell(self, event: InternalEvent) -> None:
        # One request can pass both marks, and a person need hear only of the second.
        is_late = type(event) is BudgetWarning and event.spent >= event.usd
        for receiver in self._receivers.values():
            if is_late and BudgetExceeded.type in receiver.types:
                continue
            if event.type in receiver.types:
                receiver.add(event)
