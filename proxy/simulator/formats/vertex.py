"""Claude on Vertex AI."""

from proxy.simulator.formats.gemini import Gemini
from proxy.simulator.formats.messages import Messages
from proxy.simulator.wire import Json


class VertexClaude(Messages):
    @classmethod
    def error(cls, status: int, tag: str, message: str | None = None) -> Json:
        """Google answers for access and quota, before a request reaches the model."""
        author = Gemini if status in (401, 403, 404, 429) else Messages
        return author.error(status, tag, message)
