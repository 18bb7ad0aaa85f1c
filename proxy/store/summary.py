"""What an operator is shown of a session's record."""

from collections.abc import Mapping

from proxy.core.session import PinState, SessionSummary, Stop
from proxy.sessions import effects
from proxy.store.records import SessionRecord, StoredStop


def summarise(
    session: str,
    record: SessionRecord,
    stop: Stop | None,
    routes: Mapping[str, PinState],
    *,
    running: bool = False,
) -> SessionSummary:
    """`stop` may be a parent's or a client's, and `routes` are as they stand now."""
    return SessionSummary(
        session,
        record.client,
        record.parent,
        record.created_at,
        record.seen_at,
        stop.shown() if isinstance(stop, StoredStop) else stop,
        effects.effects(record.open_calls, any_answered=record.any_answered),
        routes,
        record.turns,
        running,
    )
