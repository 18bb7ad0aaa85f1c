"""What Python hooks are given. These are part of the public API."""

from dataclasses import dataclass
from typing import Any

EVENT_TYPES = (
    "request.started",
    "request.finished",
    "attempt.failed",
    "session.rescued",
    "session.pinned",
    "session.unpinned",
    "session.cancelled",
    "session.stopped",
    "session.resumed",
    "session.deleted",
    "session.looping",
    "budget.warning",
    "budget.exceeded",
    "approval.requested",
    "approval.heartbeat",
    "approval.resolved",
    "rule.matched",
    "target.down",
    "target.up",
)
HOOK_METHODS = ("on_event", "before_request", "review_tool_call")


@dataclass(frozen=True, slots=True)
class Event:
    """Given to `on_event`. Webhooks and `/admin/events` get the same as JSON."""

    type: str
    timestamp: str
    """ISO 8601, in UTC."""
    data: dict[str, Any]


@dataclass(frozen=True, slots=True)
class HookRequest:
    """Given to `before_request`. `body` is a copy: changing it changes nothing."""

    session: str | None
    client: str | None
    route: str
    api: str
    model: str
    body: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """Given to `review_tool_call`."""

    session: str | None
    client: str | None
    tool: str
    arguments: Any
    """The decoded JSON, or a string for a free-text tool and for JSON that cannot be read."""
