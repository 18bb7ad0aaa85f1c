"""Token counts, as each format reports them."""

from proxy.core.request import Request
from proxy.core.usage import Usage
from proxy.formats import json
from proxy.formats.base import Json, members

STREAM_OPTIONS = "stream_options"


def stream_options(request: Request) -> Json:
    return members(json.field(request.fields, STREAM_OPTIONS))


def wants_usage(request: Request) -> bool:
    """A chat stream reports it only on request."""
    return bool(stream_options(request).get("include_usage"))


def chat_usage(usage: Usage, reasoning_tokens: int = 0) -> Json:
    return _openai(usage, reasoning_tokens, "prompt_tokens", "completion_tokens")


def responses_usage(usage: Usage, reasoning_tokens: int = 0) -> Json:
    return _openai(usage, reasoning_tokens, "input_tokens", "output_tokens")


def messages_usage(usage: Usage) -> Json:
    usage = _own(usage)
    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
    }


def _openai(usage: Usage, reasoning_tokens: int, input_key: str, output_key: str) -> Json:
    usage = _own(usage)
    return {
        input_key: usage.prompt,
        f"{input_key}_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
        },
        output_key: usage.output,
        f"{output_key}_details": {"reasoning_tokens": reasoning_tokens},
        "total_tokens": usage.total,
    }


def _own(usage: Usage) -> Usage:
    """Agents take the counts for the size of their context, which other work is no part of."""
    return usage.bill.answer or usage
