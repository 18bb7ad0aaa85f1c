"""The clients and keys that are made at run time, as the admin API shows them."""

from typing import Any, Literal

from msgspec import Struct

from proxy.core.ledger import Period, WhenSpent


class BudgetView(Struct):
    usd: float
    per: Period
    spent: float
    resets_at: float
    when_spent: WhenSpent = WhenSpent.REFUSE


class ClientStanding(Struct):
    name: str
    stopped: bool
    budget: BudgetView | None
    source: Literal["file", "api"]
    routes: list[str] | None
    """Null allows all."""
    limits: dict[str, int]
    session_budget: dict[str, Any] | None
    keys: int
    """How many work now."""
    hides_stored: bool
    """Whether this one of the file's has the name of one made at run time."""


class KeyView(Struct):
    id: str
    client: str
    created_at: float
    created_by: str
    expires_at: float | None
    expired: bool
    last_used_at: float | None


class NewKey(KeyView):
    key: str
    """Shown this once."""


class Removed(Struct):
    id: str
    cancelled: int
    """The requests that it ended on this replica."""
