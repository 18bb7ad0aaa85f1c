"""What an answer holds that its client's format has no place for."""

from proxy.formats.base import MalformedError
from proxy.formats.conversion.unfit import quoted

CITATIONS = "citations"

_PREFIX = "answer."
_MOST_NAMES = 16
_LONGEST_NAME = 64
_ESSENTIAL = (
    *("image", "audio", "video", "document", "file"),  # Mistral's and OpenRouter's end in `_url`.
    "image_generation",
    "mcp_approval_request",  # The provider waits for a reply that the client cannot give.
)


class Losses:
    """Adds to what the request lost, so that the header, the log and the turn tell of both."""

    def __init__(self, dropped: set[str]) -> None:
        dropped -= {name for name in dropped if name.startswith(_PREFIX)}  # An earlier attempt's.
        self._dropped = dropped
        self.names: set[str] = set()

    def add(self, kind: str) -> None:
        """Takes the type of a block, item or part. Raises MalformedError if it is the answer."""
        stem = kind.rpartition(":")[2].removeprefix("output_")
        if stem.removesuffix("_url").removesuffix("_call") in _ESSENTIAL:
            raise MalformedError(f"the answer has {quoted(kind)}, which cannot be translated")
        if len(self.names) < _MOST_NAMES:
            self.names.add(name := kind[:_LONGEST_NAME] or "unknown")
            self._dropped.add(_PREFIX + name)
