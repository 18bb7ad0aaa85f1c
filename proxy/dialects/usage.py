"""Reading what a provider says that an answer used."""

from proxy.dialects.base import Json, count, members
from proxy.model.usage import Usage

_MESSAGES = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)


def of_chat(payload: Json) -> Usage | None:
    """For a chunk, an unstreamed answer or a list of embeddings."""
    reported = payload.get("usage") or (
        "x_groq" in payload and members(payload["x_groq"]).get("usage")
    )
    return _openai(reported, "prompt_tokens", "completion_tokens") if reported else None


def of_response(response: Json) -> Usage | None:
    reported = response.get("usage")
    return _openai(reported, "input_tokens", "output_tokens") if reported else None


def _openai(reported: Json, input_key: str, output_key: str) -> Usage:
    """OpenAI counts cached tokens in the input too."""
    details = members(reported.get(f"{input_key}_details"))
    read = count(details.get("cached_tokens") or reported.get("prompt_cache_hit_tokens"))
    written = count(details.get("cache_write_tokens"))
    fresh = max(count(reported.get(input_key)) - read - written, 0)
    return Usage(fresh, count(reported.get(output_key)), read, written)


class MessagesUsage:
    """Each report is a running total, and may leave out what has not changed."""

    def __init__(self) -> None:
        self._counts = dict.fromkeys(_MESSAGES, 0)

    def update(self, reported: object) -> Usage:
        for key, value in members(reported).items():
            if key in self._counts and value is not None:
                self._counts[key] = count(value)
        return Usage(*self._counts.values())

    @property
    def output(self) -> int:
        return self._counts["output_tokens"]
