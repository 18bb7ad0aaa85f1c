"""What a chat client is sent."""

from proxy.core.failure import ProxyError
from proxy.core.request import Request
from proxy.core.stream import Frame
from proxy.formats import openai, sse
from proxy.formats.base import retry_advice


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
