"""The rules of budgets that every store goes by."""

from collections.abc import Callable

from proxy.core.ledger import Cap, WhenSpent
from proxy.sessions import identity
from proxy.store.clients import Clients
from proxy.store.records import SessionRecord, Told
from proxy.telemetry.events import BudgetExceeded, BudgetWarning, InternalEvent

SLACK = 1e-9
"""Sums of floats fall a hair short: ten charges of $0.10 must spend $1."""
_LEVELS = ((0.8, BudgetWarning), (1.0, BudgetExceeded))


def cap_of(clients: Clients, session: str, record: SessionRecord | None) -> Cap | None:
    """The config's is only for the top of a family, or raising that one's cap would not do."""
    record = record or SessionRecord(0.0)
    if record.cap is None and record.parent:
        return None
    usual = clients.session_budget(identity.client_of(session, clients))
    usd = usual.usd if usual and record.cap is None else record.cap
    if usd is None:
        return None
    when_spent = record.when_spent or (usual.when_spent if usual else WhenSpent.REFUSE)
    return Cap(session, usd, record.spent, when_spent)


def tell(
    emit: Callable[[InternalEvent], None],
    told: Told | None,
    standing: BudgetWarning,
    first_day: int = 0,
) -> Told:
    """Emits what has not been said yet of this amount in this period."""
    usd, spent = standing.usd, standing.spent
    level = told.level if told and (told.usd, told.first_day) == (usd, first_day) else 0
    for share, event in _LEVELS[level:]:
        if spent + SLACK >= usd * share:
            emit(event(standing.session, standing.client, usd, spent))
            level += 1
    return Told(usd, first_day, level)
