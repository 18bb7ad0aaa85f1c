"""What a chat client is sent."""

from proxy.dialects import openai, sse
from proxy.dialects.base import retry_advice
from proxy.model.failure import ProxyError
from proxy.model.request import Request
from proxy.model.stream import Frame


class ChatEncoder:
    """Chat has no opening to keep track of, and its clients count a comment as life."""

    def __init__(self, request: Request, request_id: str) -> None:
        pass

    def forward(self, frame: Frame) -> bytes:
        return frame.raw

    def heartbeat(self) -> bytes:
        return b""

    def error(self, error: ProxyError) -> bytes:
        body = openai.error_body(error)
        body["error"]["message"] = retry_advice(error)
        body["error"]["type"] = "server_error" if error.retryable else "invalid_request_error"
        return sse.unnamed(body)
