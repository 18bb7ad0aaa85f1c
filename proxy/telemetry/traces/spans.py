"""A request's spans.

No prompt, answer or tool argument goes in, nor a provider's error text, which may quote them. The
GenAI conventions are still moving, so their names are spelled out here and not imported.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context
from yarl import URL

from proxy.config import Config
from proxy.core.approval import Approval
from proxy.core.text import label
from proxy.core.turn import AttemptRecord, Outcome, Turn
from proxy.core.usage import Usage
from proxy.formats import endpoints
from proxy.telemetry.events import AttemptEnded

_NAME = re.compile(r"[\w.-]+", re.ASCII)
_VENDORS = {
    "azure": "azure.ai.openai",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "mistral": "mistral_ai",
}


@dataclass(slots=True)
class ApprovalWait:
    approval: Approval
    ended_at: float | None = None


@dataclass(frozen=True, slots=True)
class RequestTrace:
    """What the turn's own record does not tell."""

    caller: Context
    config: Config
    attempts: list[AttemptEnded] = field(default_factory=list)
    waits: list[ApprovalWait] = field(default_factory=list)


def write_spans(tracer: Tracer, turn: Turn, trace: RequestTrace) -> None:
    name, began = f"POST /v1/{turn.endpoint}", _nanoseconds(turn.started_at)
    request = tracer.start_span(name, trace.caller, SpanKind.SERVER, start_time=began)
    if not request.is_recording():
        return
    within, ended_at = set_span_in_context(request), turn.started_at + turn.duration
    operation = _operation(turn)

    for record, event in zip(turn.attempts, trace.attempts, strict=False):
        name, began = f"{operation} {label(event.model)}", _nanoseconds(record.started_at)
        span = tracer.start_span(name, within, SpanKind.CLIENT, start_time=began)
        attributes = _of_attempt(turn, record, event) | _of_provider(trace.config, event)
        _end(span, record.started_at + record.duration, attributes)

    for wait in trace.waits:
        began = _nanoseconds(wait.approval.created_at)
        span = tracer.start_span("approval", within, start_time=began)
        _end(span, wait.ended_at or ended_at, _of_approval(wait.approval))

    _end(request, ended_at, _of_request(turn))


def _of_request(turn: Turn) -> dict[str, Any]:
    """It has no token counts, so that a backend that adds up a trace's does not double them."""
    failed = turn.outcome in (Outcome.FAILED, Outcome.INTERRUPTED) or (turn.status or 0) >= 500
    return {
        "http.request.method": "POST",
        "http.route": f"/v1/{turn.endpoint}",
        "http.response.status_code": turn.status,
        "error.type": _error_type(turn) if failed else None,
        "gen_ai.conversation.id": turn.session,
        "gen_ai.request.model": turn.model,
        "gen_ai.request.stream": turn.stream,
        "gen_ai.response.time_to_first_chunk": turn.time_to_first_token,
        "backstay.request.id": turn.id,
        "backstay.client": turn.client,
        "backstay.route": turn.route,
        "backstay.target": turn.target,
        "backstay.routing": turn.routing,
        "backstay.outcome": turn.outcome,
        "backstay.cancelled_by": turn.cancelled_by,
    }


def _operation(turn: Turn) -> str:
    generates = any(each.generates and each.path == turn.endpoint for each in endpoints())
    return "chat" if generates else turn.endpoint


def _error_type(turn: Turn) -> str | None:
    """The code may be a provider's, and nothing keeps a provider from putting a sentence there."""
    return turn.error if turn.error and _NAME.fullmatch(turn.error) else turn.outcome


def _of_attempt(turn: Turn, record: AttemptRecord, event: AttemptEnded) -> dict[str, Any]:
    return {
        "gen_ai.operation.name": _operation(turn),
        "gen_ai.conversation.id": turn.session,
        "gen_ai.request.model": event.model,
        "gen_ai.request.stream": turn.stream,
        "error.type": record.result if record.error else None,
        "backstay.target": record.target,
        "backstay.result": record.result,
        **(_of_usage(event.usage) if event.usage else {}),
    }


def _of_usage(usage: Usage) -> dict[str, int]:
    return {
        "gen_ai.usage.input_tokens": usage.input + usage.cache_read + usage.cache_write,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write,
    }


def _of_provider(config: Config, event: AttemptEnded) -> dict[str, Any]:
    route = next(each for each in config.routes if each.name == event.route)
    name = next(each.provider for each in route.targets if each.name == event.target)
    provider = config.providers[name]
    vendor, url = provider.preset or name, URL(provider.url(provider.api[0], ""))
    return {
        "gen_ai.provider.name": _VENDORS.get(vendor, vendor),
        "server.address": url.host,
        "server.port": url.port,
    }


def _of_approval(approval: Approval) -> dict[str, Any]:
    return {
        "gen_ai.tool.name": approval.tool,
        "backstay.approval.id": approval.id,
        "backstay.approval.rules": approval.rules,
        "backstay.approval.decision": approval.decision,
        "backstay.approval.decided_by": approval.decided_by,
    }


def _end(span: Span, at: float, attributes: Mapping[str, Any]) -> None:
    for name, value in attributes.items():
        if value is not None:
            # One string that cannot be encoded would lose the exporter's whole batch.
            span.set_attribute(name, label(value) if isinstance(value, str) else value)
    if attributes.get("error.type"):
        span.set_status(StatusCode.ERROR)
    span.end(_nanoseconds(at))


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
