"""The admin API's settings."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from proxy.config.address import Listen, is_loopback
from proxy.config.errors import Problem, refuse, shown
from proxy.config.extras import require_extra
from proxy.config.fields import BlankIsEmpty, Key, Name, NotEmpty, OneOrMany, Section
from proxy.config.providers import CaFile
from proxy.config.units import Duration
from proxy.config.urls import link_base
from proxy.core.approval import Decider

SOLE_TOKEN = "admin"
"""The name that `admin.token`, or the generated token, goes by."""
PERSON = "oidc:"
"""Starts the name of whoever signed on, so that it cannot pass for a token's or a `Decider`."""
DISCOVERY = "/.well-known/openid-configuration"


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
    """Sent as `Authorization: Bearer TOKEN`."""
    role: Role
    """viewer reads, approver also decides approvals, and admin does all."""


def is_private_line(url: str) -> bool:
    """Whether a secret may be sent there."""
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def _issuer(text: str) -> str:
    issuer = link_base(text).removesuffix(DISCOVERY)
    if not is_private_line(issuer):
        raise ValueError("would be sent the client secret in the clear; start it with https://")
    return issuer


class Oidc(Section):
    """Signs people in to the console through an OpenID Connect provider."""

    issuer: Annotated[str, AfterValidator(_issuer)]
    """The provider's URL, under which /.well-known/openid-configuration is found."""
    client_id: Name
    """Of a confidential web client, with the authorization code flow."""
    client_secret: Key
    """That client's secret. A new one signs everyone out."""
    roles: Annotated[dict[Name, Role], NotEmpty]
    """Each group's role. A person gets the highest of theirs, and with none is refused."""
    groups_claim: Name = "groups"
    """The claim that lists a person's groups. Dots lead into a nested one."""
    name_claim: Name | None = None
    """The claim that names a person. Default: email, else preferred_username, else sub."""
    scopes: Annotated[tuple[Name, ...], OneOrMany] | None = None
    """Asked for beside openid. Default: profile, email and groups, if the provider has them."""
    expires_after: Duration = 8 * 3600.0
    """How long a person stays signed in."""
    ca_file: CaFile | None = None
    """A PEM file of certificate authorities to trust for the provider."""

    def role_of(self, groups: Iterable[str]) -> Role | None:
        held = {self.roles.get(group) for group in groups}
        return next((role for role in reversed(Role) if role in held), None)

    @model_validator(mode="after")
    def _can_be_used(self) -> Self:
        require_extra("oidc")
        return self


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
    oidc: Oidc | None = None
    """Absent: only tokens sign in to the console."""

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
            elif self.oidc and name.startswith(PERSON):
                message = f"starts with {PERSON}, as the names of people do; choose another"
                problems.append(Problem(("tokens", name), message))
            elif (owner := owners.setdefault(each.token, name)) != name:
                message = f"has the same token as {shown(owner)}; give each its own"
                problems.append(Problem(("tokens", name), message))
        if self.metrics_token and self.metrics_token in owners:
            message = f"is also the token of {shown(owners[self.metrics_token])}; give it its own"
            problems.append(Problem(("metrics_token",), message))
        refuse(problems)
        return self
