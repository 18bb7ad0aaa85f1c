"""A client: a caller that the proxy knows by its key. Also budgets."""

import re
from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from proxy.config.fields import BlankIsEmpty, Count, Key, Name, NotEmpty, OneOrMany, Section
from proxy.config.keys import digest_of
from proxy.core.ledger import Period, WhenSpent


def _client_name(name: str) -> str:
    # Session ids are stored as CLIENT:ID, so a colon would let one client reach another's.
    if ":" in name:
        raise ValueError("a client's name cannot hold a colon; use a dash")
    return name


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", digest := text.strip().lower()):
        raise ValueError(
            'not a SHA-256 digest; write the 64 hex digits from `printf %s "$KEY" | sha256sum`'
        )
    if digest == digest_of("").hex():
        raise ValueError("is the digest of an empty key; set the key and hash it again")
    return digest


ClientName = Annotated[Name, AfterValidator(_client_name)]


class ClientLimits(Section):
    """Past any of these, a request gets 429. The minute slides."""

    requests_per_minute: Count | None = None
    """Counted as each is let in."""
    tokens_per_minute: Count | None = None
    """Of all kinds, counted as each attempt ends."""
    concurrent: Count | None = None
    """The most requests in flight."""


class Budget(Section):
    """The most that a session and its descendants may spend together."""

    usd: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    """In dollars. At most one request passes it."""
    when_spent: WhenSpent = WhenSpent.REFUSE
    """`free` carries on with the targets that cost nothing."""


class ClientBudget(Budget):
    """The most that a client may spend in each period."""

    per: Period
    """In UTC. A week starts on Monday."""


class ClientSettings(Section):
    """What a client may use, whether it is the file's or was made at run time."""

    routes: Annotated[tuple[Name, ...], OneOrMany, NotEmpty] | None = None
    """The names of the routes that it may use. Default: all."""
    limits: Annotated[ClientLimits, BlankIsEmpty] = ClientLimits()
    budget: ClientBudget | None = None
    session_budget: Budget | None = None
    """For each of its sessions, in place of `sessions.budget`."""

    @cached_property
    def is_limited(self) -> bool:
        return self.budget is not None or any(self.limits.model_dump().values())

    @field_validator("routes")
    @classmethod
    def _routes_are_not_blank(cls, routes: tuple[str, ...] | None) -> tuple[str, ...]:
        # Commenting out a client's last route must not open all of them to it.
        if routes is None:
            raise ValueError("has no value; list the routes, or remove the key to allow all")
        return routes


class Client(ClientSettings):
    """A caller with a key of its own."""

    key: Key | None = None
    """The key that the client sends."""
    key_sha256: Annotated[str, AfterValidator(_sha256)] | None = Field(default=None, repr=False)
    """The key's SHA-256 in hex, in place of the key."""

    @cached_property
    def digest(self) -> bytes:
        """The SHA-256 of the key."""
        if self.key:
            return digest_of(self.key.get_secret_value())
        return bytes.fromhex(self.key_sha256 or "")

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if self.key and self.key_sha256:
            raise ValueError("has both key and key_sha256; keep one of them")
        if not self.key and not self.key_sha256:
            raise ValueError("has no key; add key or key_sha256")
        return self
