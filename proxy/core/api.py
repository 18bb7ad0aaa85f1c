"""The wire formats, and the endpoints that speak them."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Api(StrEnum):
    """A wire format."""

    CHAT = "chat"
    RESPONSES = "responses"
    MESSAGES = "messages"


BETA_HEADERS = {
    Api.CHAT: "openai-beta",
    Api.RESPONSES: "openai-beta",
    Api.MESSAGES: "anthropic-beta",
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A provider path that the proxy relays."""

    path: str
    api: Api
    generates: bool = False
    """Whether it returns a model's answer. Only those stream, and only those are rescued."""
    answer_field: str = ""
    """For the others, a field that every true reply has."""

    embeds: bool = False
    counts_tokens: bool = False
    probes: tuple[dict[str, Any], ...] = field(default=(), compare=False)
    """Small bodies, less `model`, that show it to work. Each is tried if the last is refused."""


PROBE_TEXT = "Say OK."
PROBE_TOKENS = 16
_HELLO = {"messages": [{"role": "user", "content": PROBE_TEXT}], "stream": True}

CHAT = Endpoint(
    "chat/completions",
    Api.CHAT,
    generates=True,
    probes=(
        {**_HELLO, "max_tokens": PROBE_TOKENS},
        {**_HELLO, "max_completion_tokens": PROBE_TOKENS},
    ),
)
RESPONSES = Endpoint(
    "responses",
    Api.RESPONSES,
    generates=True,
    probes=({"input": PROBE_TEXT, "max_output_tokens": PROBE_TOKENS, "stream": True},),
)
MESSAGES = Endpoint(
    "messages", Api.MESSAGES, generates=True, probes=({**_HELLO, "max_tokens": PROBE_TOKENS},)
)
EMBEDDINGS = Endpoint(
    "embeddings", Api.CHAT, answer_field="data", embeds=True, probes=({"input": PROBE_TEXT},)
)
COUNT_TOKENS = Endpoint(
    "messages/count_tokens", Api.MESSAGES, answer_field="input_tokens", counts_tokens=True
)
COMPACT = Endpoint("responses/compact", Api.RESPONSES, answer_field="output")
INPUT_TOKENS = Endpoint(
    "responses/input_tokens", Api.RESPONSES, answer_field="input_tokens", counts_tokens=True
)

ENDPOINTS = (CHAT, RESPONSES, MESSAGES, EMBEDDINGS, COUNT_TOKENS, COMPACT, INPUT_TOKENS)
