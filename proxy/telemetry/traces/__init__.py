"""OpenTelemetry traces. Unless the environment asks for them, none of the SDK is imported."""

import os
from typing import TYPE_CHECKING

import structlog

from proxy.core.clock import Clock

if TYPE_CHECKING:
    from proxy.telemetry.traces.recorder import Recorder

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")

log = structlog.get_logger()


def recorder_from_environment(clock: Clock) -> "Recorder | None":
    """A platform often sets these variables for every process, so a fault in them only warns."""
    if not (exporters := _exporters()):
        return None
    try:
        from proxy.telemetry.traces.recorder import Recorder

        return Recorder(exporters, clock)
    except ImportError:
        log.warning("traces.unavailable", message="Install backstay with the extra `otel`.")
    except (ValueError, OSError) as error:
        log.warning("traces.unavailable", message=str(error))
    return None


def _exporters() -> list[str]:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    default = "otlp" if any(map(os.environ.get, _ENDPOINTS)) else ""
    names = (os.environ.get("OTEL_TRACES_EXPORTER") or default).lower().split(",")
    return [name for name in map(str.strip, names) if name not in ("", "none")]
