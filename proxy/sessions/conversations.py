"""Telling apart the conversations that begin alike, and so share an inferred id.

A request has a mark for each of its history's first messages: a hash of all up to there. It
continues an earlier request if it has that one's last mark.
"""

import hashlib
from collections.abc import Iterable, Sequence

OPENING = "opening"
"""The first mark of every request, and the only one until the assistant has answered."""
MOST_KNOWN = 64
WHOLE_STOP_SECONDS = 3600


def marks_of(messages: Iterable[str]) -> tuple[str, ...]:
    marks, digest = [OPENING], hashlib.sha256()
    for message in messages:
        digest.update(b"%d:%b" % (len(message), message.encode("utf-8", "surrogatepass")))
        marks.append(digest.hexdigest()[:16])
    return tuple(marks)


def after_request(known: Sequence[str], marks: Sequence[str]) -> list[str]:
    """The last mark of each conversation, the most recent last."""
    return [*(each for each in known if each not in marks), marks[-1]][-MOST_KNOWN:]


def stopped(
    known: Sequence[str], earlier: Iterable[str], now: float
) -> tuple[tuple[str, ...], float | None]:
    """The conversations that a stop covers, and until when it covers all others too.

    It must do so if one has only begun, since that one cannot be told from any other.
    """
    marks = tuple(sorted({*known, *earlier} - {OPENING}))
    return marks, now + WHOLE_STOP_SECONDS if OPENING in known or not marks else None
