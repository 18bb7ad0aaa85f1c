"""The caps on the sessions of a single process, and what each family has spent."""

from collections.abc import Iterable

from proxy.core.ledger import Cap, WhenSpent
from proxy.sessions import identity
from proxy.store import budgets
from proxy.store.clients import Clients
from proxy.store.local.journal import Journal
from proxy.store.local.table import SessionTable
from proxy.store.records import SessionRecord
from proxy.telemetry.events import BudgetWarning, Bus


class Caps:
    def __init__(self, clients: Clients, table: SessionTable, journal: Journal, bus: Bus) -> None:
        self._clients = clients
        self._table = table
        self._journal = journal
        self._emit = bus.emit

    def of(self, session: str) -> Cap | None:
        return budgets.cap_of(self._clients, session, self._table.records.get(session))

    def set(self, session: str, usd: float, when_spent: WhenSpent | None) -> None:
        record = self._table.touch(session, served=True)
        record.client = record.client or identity.client_of(session, self._clients)
        record.cap, record.when_spent = usd, when_spent or record.when_spent
        self.charge([session], 0.0)

    def charge(self, sessions: Iterable[str], usd: float) -> None:
        """One may have gained a parent since the request was admitted, which then pays too."""
        payers = [*sessions]
        for session in payers:
            record = self._table.records.get(session) or self._begin(session)
            if usd and record.parent and record.parent not in payers:
                payers.append(record.parent)
            record.spent += usd
            self._journal.save(session, record)
            if cap := self.of(session):
                standing = BudgetWarning(session, record.client, cap.usd, cap.spent)
                record.told = budgets.tell(self._emit, record.told, standing)
                self._journal.hurry()

    def _begin(self, session: str) -> SessionRecord:
        """A parent need never make a request of its own."""
        record = self._table.touch(session, served=True)
        record.client = identity.client_of(session, self._clients)
        return record
