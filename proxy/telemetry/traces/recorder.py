"""Gathers each request's events from the bus, and turns them into spans once it has ended."""

import asyncio
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import entry_points, version

from multidict import CIMultiDictProxy
from opentelemetry import propagate
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

from proxy.config import Config
from proxy.core.clock import Clock
from proxy.telemetry import events
from proxy.telemetry.traces.spans import ApprovalWait, RequestTrace, write_spans

_FLUSH_SECONDS = 2.0
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
# Listeners run in the task that emits, and a request's tasks all inherit this.
_TRACE: ContextVar[RequestTrace | None] = ContextVar("trace", default=None)


class Recorder:
    def __init__(self, exporters: list[str], clock: Clock) -> None:
        self._provider = _provider(exporters)
        self._tracer = self._provider.get_tracer("backstay", version("backstay"))
        self.export = self
        self._clock = clock
        self._waits: dict[str, ApprovalWait] = {}
        """By approval, since a decision is emitted in the approver's task."""

    @contextmanager
    def recording(self, headers: CIMultiDictProxy[str], config: Config) -> Iterator[None]:
        """Whatever request is served in this block continues the trace that its headers name."""
        token = _TRACE.set(RequestTrace(propagate.extract(headers), config))
        try:
            yield
        finally:
            _TRACE.reset(token)

    def on_event(self, event: events.InternalEvent) -> None:
        match event, _TRACE.get():
            case events.ApprovalResolved(approval=approval), _:
                if wait := self._waits.pop(approval.id, None):
                    wait.ended_at = self._clock()
            case events.ApprovalRequested(approval=approval), RequestTrace() as trace:
                trace.waits.append(self._waits.setdefault(approval.id, ApprovalWait(approval)))
            case events.AttemptEnded() as attempt, RequestTrace() as trace:
                trace.attempts.append(attempt)
            case events.RequestFinished(turn=turn), RequestTrace() as trace:
                write_spans(self._tracer, turn, trace)

    async def close(self) -> None:
        """Sends what is left. The thread is a daemon, so a dead receiver cannot hold up an exit."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        await asyncio.to_thread(closing.join, _FLUSH_SECONDS)


def _provider(exporters: list[str]) -> TracerProvider:
    """The SDK, set up by the standard variables. A thread sends spans on from a bounded queue."""
    ours = Resource.create({"service.name": "backstay", "service.version": version("backstay")})
    resource = ours.merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for exporter in [*map(_exporter, exporters)]:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def _exporter(name: str) -> SpanExporter:
    if name == "otlp":
        protocol = (
            os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
            or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
            or "http/protobuf"
        )
        name = _OTLP.get(protocol, protocol)
    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = found.load()()
        return exporter
    raise ValueError(f"No exporter `{name}` is installed. The extra `otel` has OTLP http/protobuf.")
