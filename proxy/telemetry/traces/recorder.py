"""Gathers each request's events from the bus, and turns them into spans once it has ended."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from multidict import CIMultiDictProxy
from opentelemetry import propagate

from proxy.config import Config
from proxy.core.clock import Clock
from proxy.telemetry import events
from proxy.telemetry.traces.export import Export
from proxy.telemetry.traces.spans import Story, Wait, write

# Listeners run in the task that emits, and a request's tasks all inherit this.
_STORY: ContextVar[Story | None] = ContextVar("story", default=None)


class Recorder:
    def __init__(self, export: Export, clock: Clock) -> None:
        self.export = export
        self._clock = clock
        self._waits: dict[str, Wait] = {}
        """By approval, since a decision is emitted in the approver's task."""

    @contextmanager
    def recording(self, headers: CIMultiDictProxy[str], config: Config) -> Iterator[None]:
        """Whatever request is served in this block continues the trace that its headers name."""
        token = _STORY.set(Story(propagate.extract(headers), config))
        try:
            yield
        finally:
            _STORY.reset(token)

    def on_event(self, event: events.InternalEvent) -> None:
        match event, _STORY.get():
            case events.ApprovalResolved(approval=approval), _:
                if wait := self._waits.pop(approval.id, None):
                    wait.ended_at = self._clock()
            case events.ApprovalRequested(approval=approval), Story() as story:
                story.waits.append(self._waits.setdefault(approval.id, Wait(approval)))
            case events.AttemptEnded() as attempt, Story() as story:
                story.attempts.append(attempt)
            case events.RequestFinished(turn=turn), Story() as story:
                write(self.export.tracer, turn, story)
