"""The admin API's settings."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from proxy.config.address import Listen
from proxy.config.errors import Problem, refuse, shown
from proxy.config.fields import BlankIsEmpty, Key, Name, Section
from proxy.core.approval import Decider

SOLE_TOKEN = "admin"
"""The name that `admin.token`, or the generated token, goes by."""


class Role(StrEnum):
    """Each may do all that those before it may."""

    VIEWER = "viewer"
    APPROVER = "approver"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class NamedToken(Section):
    """A token whose name is recorded with what it does."""

    token: Key
    role: Role
    """viewer reads, approver also decides approvals, and admin does all."""


class Admin(Section):
    """How operators reach the admin API."""

    token: Key | None = None
    """Has the admin role. With no tokens at all, one is generated and kept in the state folder."""
    tokens: Annotated[dict[Name, NamedToken], BlankIsEmpty] = Field(default_factory=dict)
    """Further tokens, by name."""
    metrics_token: Annotated[Key | None, BeforeValidator(lambda it: None if it == "" else it)] = (
        None
    )
    """Reads /metrics and nothing else. With `clients`, /metrics needs it or one of the others."""
    listen: Listen | None = None
    """A second HOST:PORT, to which /admin, /console and /metrics move."""

    @property
    def all_tokens(self) -> dict[str, NamedToken]:
        if self.token is None:
            return self.tokens
        return {SOLE_TOKEN: NamedToken(token=self.token, role=Role.ADMIN), **self.tokens}

    @model_validator(mode="after")
    def _names_are_unambiguous(self) -> Self:
        problems = []
        owners = {self.token: SOLE_TOKEN} if self.token else {}
        for name, each in self.tokens.items():
            if name in tuple(Decider) or (self.token and name == SOLE_TOKEN):
                message = "is a name that backstay records decisions under; choose another"
                problems.append(Problem(("tokens", name), message))
            elif (owner := owners.setdefault(each.token, name)) != name:
                message = f"has the same token as {shown(owner)}; give each its own"
                problems.append(Problem(("tokens", name), message))
        if self.metrics_token and self.metrics_token in owners:
            message = f"is also the token of {shown(owners[self.metrics_token])}; give it its own"
            problems.append(Problem(("metrics_token",), message))
        refuse(problems)
        return self
