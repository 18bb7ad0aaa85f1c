"""The wire formats, and the endpoints that speak them."""

from dataclasses import dataclass
from enum import StrEnum


class Api(StrEnum):
    """A wire format."""

    CHAT = "chat"
    RESPONSES = "responses"
    MESSAGES = "messages"


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A provider path that the proxy relays."""

    path: str
    api: Api
    generates: bool = False
    """Whether it returns a model's answer. Only those stream, and only those are rescued."""


CHAT = Endpoint("chat/completions", Api.CHAT, generates=True)
RESPONSES = Endpoint("responses", Api.RESPONSES, generates=True)
MESSAGES = Endpoint("messages", Api.MESSAGES, generates=True)
EMBEDDINGS = Endpoint("embeddings", Api.CHAT)

ENDPOINTS = (
    CHAT,
    RESPONSES,
    MESSAGES,
    EMBEDDINGS,
    Endpoint("messages/count_tokens", Api.MESSAGES),
    Endpoint("responses/compact", Api.RESPONSES),
    Endpoint("responses/input_tokens", Api.RESPONSES),
)
