"""The wire formats, and the endpoints that speak them."""

from dataclasses import dataclass
from enum import StrEnum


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


CHAT = Endpoint("chat/completions", Api.CHAT, generates=True)
RESPONSES = Endpoint("responses", Api.RESPONSES, generates=True)
MESSAGES = Endpoint("messages", Api.MESSAGES, generates=True)
EMBEDDINGS = Endpoint("embeddings", Api.CHAT, answer_field="data")

ENDPOINTS = (
    CHAT,
    RESPONSES,
    MESSAGES,
    EMBEDDINGS,
    Endpoint("messages/count_tokens", Api.MESSAGES, answer_field="input_tokens"),
    Endpoint("responses/compact", Api.RESPONSES, answer_field="output"),
    Endpoint("responses/input_tokens", Api.RESPONSES, answer_field="input_tokens"),
)
