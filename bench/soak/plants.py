"""Faults to plant in the running proxy. Each is named after the violation that it must cause."""

import asyncio
import socket
from collections.abc import Callable
from functools import partial
from itertools import count
from pkgutil import resolve_name
from typing import Any

from proxy.core.approval import already_decided

_FINISH = b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'
_Real = partial[Any]
_kept: list[object] = []


def _wrap(method: str, wrapper: Callable[[_Real], Any]) -> None:
    """The wrapper is given the real call, ready to be made."""
    owner, _, name = method.rpartition(".")
    real = resolve_name(method)

    def planted(*args: Any, **options: Any) -> Any:
        return wrapper(partial(real, *args, **options))

    setattr(resolve_name(owner), name, planted)


def _truncation() -> None:
    """A messages stream that breaks just ends."""
    _wrap("proxy.formats.messages.client:MessagesEncoder.error", lambda _: b"")


def _invented_finish() -> None:
    """A chat stream that breaks is given a finish reason."""
    _wrap("proxy.formats.chat.client:ChatEncoder.error", lambda _: _FINISH)


def _leaked_call() -> None:
    """A call is asked about, and goes out whatever the answer."""

    async def verdict(real: _Real) -> None:
        await real()

    _wrap("proxy.approvals.reviewer:CallReviewer.verdict", verdict)


def _sent_after_stop() -> None:
    """A stop is not read back after a restart."""

    async def forgetful(real: _Real) -> Any:
        stored = await real()
        for record in stored.sessions.values():
            record.stop = None
        return stored

    _wrap("proxy.store.local.sqlite:SqliteJournal.open", forgetful)


def _metrics() -> None:
    """One request in twenty is not counted."""
    numbers = count(1)
    _wrap("proxy.telemetry.metrics:Metrics._finished", lambda real: next(numbers) % 20 and real())


def _history() -> None:
    """One request in twenty is not kept."""
    numbers = count(1)
    _wrap("proxy.history.keeper:History._on_request", lambda real: next(numbers) % 20 and real())


def _overspent() -> None:
    """A request does not wait for the room that others have reserved."""

    async def ask(real: _Real) -> bool:
        await real()
        return True

    _wrap("proxy.clients.reservations:Reserver._ask", ask)


def _revoked_key() -> None:
    """A key that was once good is not looked up again."""
    owners: dict[bytes, object] = {}

    def owner(real: _Real) -> object:
        if found := real():
            owners[real.args[1]] = found
        return owners.get(real.args[1])

    _wrap("proxy.store.clients:Clients.owner", owner)


def _false_409() -> None:
    """A denial is applied, and is said to have come too late."""

    async def decide(real: _Real) -> Any:
        if (approval := await real()).decision == "deny":
            raise already_decided("a moment ago")
        return approval

    _wrap("proxy.approvals.pending:PendingApprovals.decide", decide)


def _lose(event_type: str) -> None:
    """One such event in five reaches no hook."""
    numbers = count(1)

    def offer(real: _Real) -> None:
        if real.args[1].type != event_type or next(numbers) % 5:
            real()

    _wrap("proxy.hooks.feed:Subscription.offer", offer)


def _leak(every: int, make: Callable[[], object]) -> None:
    """Something is kept for good at the end of a request."""
    numbers = count(1)

    def remove(real: _Real) -> Any:
        if next(numbers) % every == 0:
            _kept.append(make())
        return real()

    _wrap("proxy.server.active:ActiveRequests.remove", remove)


PLANTS: dict[str, Callable[[], None]] = {
    "truncation": _truncation,
    "invented-finish": _invented_finish,
    "leaked-call": _leaked_call,
    "sent-after-stop": _sent_after_stop,
    "metrics": _metrics,
    "history": _history,
    "overspent": _overspent,
    "revoked-key": _revoked_key,
    "false-409": _false_409,
    "hook": partial(_lose, "request.finished"),
    "webhook": partial(_lose, "approval.resolved"),
    "memory": partial(_leak, 1, lambda: [object() for _ in range(1000)]),
    "sockets": partial(_leak, 50, socket.socket),
    "tasks": partial(_leak, 50, lambda: asyncio.create_task(asyncio.Event().wait())),
}
