"""Times in filters, as people type them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta

from proxy.config.units import parse_duration
from proxy.core.failure import bad_request

_FORMS = "a time ago such as 12h, a date, an ISO 8601 timestamp (UTC by default) or Unix seconds"
Since = Annotated[str, Meta(description=f"From then on: {_FORMS}.", max_length=64)]
Until = Annotated[str, Meta(description="Before then, or to the end of a date.", max_length=64)]

NEVER = 2.0**32
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_SECONDS = re.compile(r"\d{9,}(\.\d*)?|0")
_UNESCAPED_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)")


def period(since: str, until: str, now: float) -> tuple[float, float]:
    """Its start, and the first time that is past it."""
    start = _time("since", since, now) if since else 0.0
    end = _time("until", until, now) + 86400 * bool(_DATE.fullmatch(until)) if until else NEVER
    if until and end < start:
        raise bad_request("`until` is before `since`.")
    return min(max(start, 0.0), NEVER), min(max(end, 0.0), NEVER)


def _time(name: str, text: str, now: float) -> float:
    if _SECONDS.fullmatch(text):
        return float(text)
    with suppress(ValueError, OverflowError):
        if text[-1] in "smhd":
            return now - parse_duration(text)
        time = datetime.fromisoformat(_UNESCAPED_PLUS.sub(r"\1+", text))
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    raise bad_request(f"`{name}` must be {_FORMS}.")
