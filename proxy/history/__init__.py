"""The append-only record of requests, decisions and admin actions, apart from the state store."""

from proxy.history.database import HistoryError
from proxy.history.keeper import History

__all__ = ["History", "HistoryError"]
