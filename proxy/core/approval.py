"""Held tool calls, the decisions on them, and the grants that decisions leave behind."""

import hashlib
import os
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from msgspec import Struct

from proxy.core.failure import ProxyError
from proxy.core.shell import Action, Rule

UNREADABLE_ARGUMENTS = Rule(
    "unreadable-arguments", Action.ASK, "Its arguments cannot be read with certainty."
)
BY_LINK = "link"
"""Who is recorded as deciding, when it is whoever had the link in a message."""
LOOP = Rule("loop", Action.ASK, "It has made this call again and again, with the same result.")


class Decision(StrEnum):
    ONCE = "once"
    SESSION = "session"
    ALWAYS = "always"
    DENY = "deny"


class Decider(StrEnum):
    """Who decides when no person does."""

    RULE = "rule"
    GRANT = "grant"
    TIMEOUT = "timeout"
    WITHDRAWN = "withdrawn"
    """The request ended first: its client left, it was stopped, or its stream broke."""
    ERROR = "error"


@dataclass(frozen=True, slots=True)
class Finding:
    """What the rules make of one call."""

    rules: tuple[Rule, ...]
    tool: str
    """With the tools of other servers that it calls, as in `exec > mcp__prod__bash`."""
    arguments: Any
    """Decoded, or the text itself if it is free text or cannot be read."""
    command: str
    """What would run: a shell's command, else the arguments."""
    digest: str
    """The same only for calls of a tool that would do the same thing."""
    verbatim: str
    """The digest of the whole call, which a grant has if its tool was not known for a shell."""


class Approval(Struct, dict=True):
    """`decision` is null while it is pending."""

    id: str
    session: str | None
    client: str | None
    tool: str
    arguments: Any
    command: str
    rules: list[str]
    reasons: list[str]
    created_at: float
    expires_at: float
    decision: Decision | None = None
    reason: str | None = None
    decided_by: str | None = None
    grant: str | None = None

    @cached_property
    def secrets(self) -> list[str]:
        """Its caller's, to be masked wherever it is kept. It is no field, so it is never sent."""
        return []

    @cached_property
    def link_secret(self) -> str:
        """No field either. Only messages carry it, and other replicas get its digest."""
        return os.urandom(16).hex()

    @cached_property
    def link_digest(self) -> str:
        return link_digest(self.link_secret)


def link_digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class Ruling(Struct, frozen=True):
    """A person's decision on an approval."""

    approval: str
    decision: Decision
    reason: str | None
    by: str


class Grant(Struct, frozen=True):
    """Rules that a session may pass, or one exact call that a client may always make."""

    id: str
    scope: Decision
    session: str | None
    client: str | None
    rules: list[str]
    tool: str
    command: str
    digest: str
    created_at: float
    decided_by: str


def not_found() -> ProxyError:
    return ProxyError(404, "approval_not_found", "No approval has this id.")


def already_decided(outcome: str) -> ProxyError:
    return ProxyError(409, "already_decided", f"This approval is already decided: {outcome}.")
