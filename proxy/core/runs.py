"""What `backstay run` and the admin API say to each other. The rules in `admin.py` hold here."""

from typing import Annotated

from msgspec import Meta, Struct


class RunSetup(Struct):
    """How to start an agent on this proxy."""

    listen: str | None
    """Where models are served, if the admin API has a port of its own."""
    needs_key: bool
    client: str | None
    """The owner of the key in `x-backstay-key`."""
    holds_calls: bool
    keeps_history: bool
    forwarded: list[str]
    """The formats in which the caller's own credential is passed on."""
    secret_variables: list[str]
    """The names of the proxy's environment variables that hold its secrets."""
    unpriced: dict[str, list[str]]
    """For each route that the client may use, its targets that have no known price."""


class Exit(Struct, forbid_unknown_fields=True):
    """How a run's command ended."""

    code: Annotated[int, Meta(ge=0, le=255)]
    signal: Annotated[str, Meta(pattern=r"^SIG[A-Z0-9]{1,10}$")] | None = None
    """What interrupted it."""
