"""What the reason for an answer's end says of it.

Gateways carry one vendor's reasons in another's format, so each counts in every format.
"""

import re
from collections.abc import Iterable

from proxy.core.failure import FailureKind, ProviderError
from proxy.core.stream import Finish, StreamEvent, is_content
from proxy.core.usage import Usage
from proxy.formats import errors

_FAILED = {
    "Anthropic": "schema_enforcement_failed",
    "Bedrock": "malformed_model_output malformed_tool_use",
    "Cohere": "error timeout",
    "DashScope": "error_finish",
    "DeepSeek": "insufficient_system_resource",
    "Gemini": """
        malformed_function_call malformed_tool_call malformed_response unexpected_tool_call
        too_many_tool_calls missing_thought_signature pup_limited_disabled
    """,
    "Mistral, OpenRouter": "error",
    "OpenAI": "failed cancelled",
    "vLLM, SGLang, Novita": "abort error repetition",
    "watsonx": "time_limit cancelled error",
    "Z.ai": "network_error",
    "gateways": "aborted canceled interrupted",
}
_FILTERED = {
    "Anthropic": "refusal",
    "Bedrock": "content_filtered guardrail_intervened",
    "Cohere": "error_toxic",
    "Gemini": """
        safety recitation blocklist prohibited_content spii model_armor escalation
        image_safety image_prohibited_content image_recitation
    """,
    "OpenAI, Azure": "content_filter",
    "Z.ai": "sensitive",
}
_OUT_OF_CONTEXT = {"Anthropic, Z.ai": "model_context_window_exceeded"}
_USUAL = {"", "stop", "tool_calls", "end_turn", "tool_use", "completed"}
"""Nearly every answer ends so, and is spared the search."""
_STILL_RUNNING = ("queued", "in_progress")

_LONGEST_REASON = 200
_SEPARATORS = re.compile(r"[- ]")


def _reasons(by_vendor: dict[str, str]) -> frozenset[str]:
    return frozenset(" ".join(by_vendor.values()).split())


_FAILURES, _FILTERS, _OVERFLOWS = map(_reasons, (_FAILED, _FILTERED, _OUT_OF_CONTEXT))


def failure(*reasons: str, message: str = "") -> ProviderError | None:
    """The error that any of these reports. The most specific comes first."""
    if _USUAL.issuperset(reasons):
        return None
    named = _named(reasons)
    if not _FILTERS.isdisjoint(named):
        code = "content_filter" if "error" in named else None
    else:  # Gateways make up many more on this pattern: `server_error`, `upstream_error`.
        code = next((it for it in named if it in _FAILURES or it.endswith("_error")), None)
    if code is None:
        return None
    given = ", ".join(dict.fromkeys(it[:_LONGEST_REASON] for it in reasons if it))
    message = message or f"The answer stopped with finish reason {given}."
    return errors.from_payload({"code": code, "message": message})


def is_filtered(finish: Finish) -> bool:
    reasons = finish.reason, finish.cause
    return not (_USUAL.issuperset(reasons) or _FILTERS.isdisjoint(_named(reasons)))


def blank(events: Iterable[StreamEvent]) -> FailureKind | None:
    """For a finished answer with no content: the failure that it amounts to, if any."""
    finish, used = None, False
    for event in events:
        if isinstance(event, Finish):
            finish = event
        elif isinstance(event, Usage):
            used = any((event.input, event.output, event.cache_read, event.cache_write))
        elif is_content(event):
            return None
    if finish is None or finish.reason in _STILL_RUNNING:
        return None
    if is_filtered(finish):
        return FailureKind.FILTERED
    if not _OVERFLOWS.isdisjoint(_named((finish.reason, finish.cause))):
        return FailureKind.CONTEXT
    return None if used else FailureKind.MALFORMED


def _named(reasons: Iterable[str]) -> list[str]:
    """Gemini's chat endpoint joins two: `function_call_filter: MALFORMED_FUNCTION_CALL`."""
    return [
        _SEPARATORS.sub("_", part.strip().lower())
        for reason in reasons
        if reason
        for part in reason[:_LONGEST_REASON].split(":")
    ]
