"""The SDK, set up by the standard variables. A thread sends spans on from a bounded queue."""

import asyncio
import os
import threading
from importlib.metadata import entry_points, version

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

_FAREWELL_SECONDS = 2.0
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


class Export:
    def __init__(self, exporters: list[str]) -> None:
        ours = Resource.create({"service.name": "backstay", "service.version": version("backstay")})
        resource = ours.merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for exporter in [*map(_exporter, exporters)]:
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self.tracer = self._provider.get_tracer("backstay", version("backstay"))

    async def close(self) -> None:
        """Sends what is left. The thread is a daemon, so a dead receiver cannot hold up an exit."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        await asyncio.to_thread(closing.join, _FAREWELL_SECONDS)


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
