"""All of a config's hooks: the observers are fed, and the deciders are asked."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import partial

import structlog

from proxy.config import Config, Hook
from proxy.core.hooks import HookRequest, ToolCall
from proxy.core.shell import Action, Rule
from proxy.hooks.errors import HookError
from proxy.hooks.feed import Feed, Published, Subscription
from proxy.hooks.python import PythonHook
from proxy.relay.offload import offload
from proxy.telemetry.events import Bus
from proxy.telemetry.tasks import supervise

Deliver = Callable[[Published], Awaitable[None]]

_FAREWELL_SECONDS = 2.0
_AFTER_RELOAD_SECONDS = 300.0
"""Nothing waits for a replaced config's queues, and a shutdown cuts this short."""

log = structlog.get_logger()


class Hooks:
    def __init__(self, config: Config, feed: Feed, bus: Bus) -> None:
        self._config = config
        self._feed = feed
        self._bus = bus
        written = [hook.implementation for hook in config.hooks]
        self.reviews_requests = any(hasattr(each, "before_request") for each in written)
        self.reviews_calls = any(hasattr(each, "review_tool_call") for each in written)
        self._python: list[PythonHook] = []
        self._subscriptions: list[Subscription] = []
        self._time_to_empty = _FAREWELL_SECONDS

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for number, hook in enumerate(self._config.hooks):
                if hook.webhook:
                    from proxy.hooks.webhook import Webhook  # With tenacity, it slows start-up.

                    webhook = await stack.enter_async_context(aclosing(Webhook(hook)))
                    self._observe(stack, f"hooks[{number}]", hook, webhook.deliver)
                    continue
                self._python.append(python := PythonHook(hook))
                stack.callback(python.close)
                if python.has("on_event"):
                    self._observe(stack, python.name, hook, python.deliver)
            yield
            with suppress(TimeoutError):
                async with asyncio.timeout(self._time_to_empty):
                    for subscription in self._subscriptions:
                        await subscription.caught_up()

    def stop_observing(self) -> None:
        """What is queued is still delivered, and deciders still answer."""
        self._time_to_empty = _AFTER_RELOAD_SECONDS
        for subscription in self._subscriptions:
            subscription.types = ()

    async def refusal(self, describe: Callable[[], HookRequest], size: int) -> str | None:
        """The first hook's reason to refuse a request. Each hook gets a description of its own."""
        for hook in self._python:
            if hook.has("before_request"):
                try:
                    reason = await hook.ask("before_request", await offload(size, describe))
                except HookError as error:
                    log.error("hook.failed", hook=hook.name, error=str(error))
                    return "A hook that must allow this request failed; see backstay's log."
                if reason is not None:
                    return reason if isinstance(reason, str) and reason else "A hook refused it."
        return None

    async def review(self, describe: Callable[[], ToolCall]) -> list[Rule]:
        """A rule for each hook that objects to a call. A hook that fails denies it."""
        rules = []
        for hook in self._python:
            if hook.has("review_tool_call"):
                try:
                    answer = await hook.ask("review_tool_call", describe())
                    if answer is None:
                        continue
                    if not isinstance(answer, str) or answer not in (Action.ASK, Action.DENY):
                        raise HookError('review_tool_call must return None, "ask" or "deny"')
                    rules.append(Rule(hook.name, Action(answer), "A hook objected to it."))
                except HookError as error:
                    log.error("hook.failed", hook=hook.name, error=str(error))
                    rules.append(Rule(hook.name, Action.DENY, "A hook that must review it failed."))
        return rules

    def _observe(self, stack: AsyncExitStack, name: str, hook: Hook, deliver: Deliver) -> None:
        subscription = stack.enter_context(self._feed.subscribed(name, hook.event_types))
        self._subscriptions.append(subscription)
        stack.callback(supervise("hook", partial(_feed, subscription, deliver), self._bus).cancel)


async def _feed(subscription: Subscription, deliver: Deliver) -> None:
    """One event at a time, so that they arrive in order. A run of failures is logged once."""
    failing = False
    while True:
        event = await subscription.take()
        try:
            await deliver(event)
            failing = False
        except Exception as error:
            if not failing:
                log.error("hook.failed", hook=subscription.name, type=event.type, error=str(error))
            failing = True
            subscription.count_drop()
        finally:
            subscription.done()
