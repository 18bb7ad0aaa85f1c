"""What a list of stream events comes to."""

import re

from proxy.core.stream import PartDelta, PartKind, PartStart


def letters(events):
    """The text's ASCII letters, sorted: a translation may regroup parts, but not lose any."""
    pieces = (it.text for it in events if isinstance(it, PartDelta) and it.kind is PartKind.TEXT)
    return sorted(re.findall("[A-Za-z]", "".join(pieces)))


def calls(events):
    return [it for it in events if isinstance(it, PartStart) and it.kind is PartKind.TOOL_CALL]
