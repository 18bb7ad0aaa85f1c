"""Where messages for people go. No error here quotes an address, since each is a secret."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, SecretStr

from proxy.config.extras import require_extra
from proxy.config.fields import Section
from proxy.config.hooks import Events, event_types

if TYPE_CHECKING:
    from apprise import NotifyBase

# What people paste, in the form that Apprise knows.
_SPELLINGS = (
    (r"^[<\"'](.*)[>\"']$", r"\1"),
    (r"^(?=(?:hooks\.slack\.com|(?:\w+\.)?discord(?:app)?\.com|ntfy\.[\w.-]+)/)", "https://"),
    (r"^https://(?:\w+\.)?discord(?:app)?\.com/api(?:/v\d+)?/", "https://discord.com/api/"),
    (r"^(https://discord\.com/.*[?&]thread)_id=", r"\1="),
    (r"^https?://(?:www\.)?ntfy\.sh/", "ntfys://"),
    (r"^http(s?)://(?=(?:[^/@]*@)?[\w.-]*ntfy[\w.:-]*/\w)", r"ntfy\1://"),
)
_NOT_KNOWN = (
    "is not a whole address of a service that Apprise knows; paste a Slack or Discord webhook or "
    "an ntfy topic's URL, or write an Apprise URL, such as ntfys://HOST/TOPIC or jsons://HOST/PATH"
)
_LOGGERS = ("apprise", "urllib3.connection", "urllib3.connectionpool")
_READ_SECONDS = 15.0

_diverted: ContextVar[list[str] | None] = ContextVar("diverted", default=None)


def _divert(record: logging.LogRecord) -> bool:
    if (lines := _diverted.get()) is not None:
        lines.append(record.getMessage())
    return lines is None


@contextmanager
def apprise_logs() -> Iterator[list[str]]:
    """What Apprise logs in this block may quote the address, so it comes here and is not logged."""
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_divert)
    lines: list[str] = []
    token = _diverted.set(lines)
    try:
        yield lines
    finally:
        _diverted.reset(token)


def _service(url: SecretStr) -> "NotifyBase":
    require_extra("notify")
    from apprise import Apprise, AppriseAsset, OverflowMode
    from apprise.plugins.ntfy import NotifyNtfy

    address = url.get_secret_value().strip()
    for pasted, known in _SPELLINGS:
        address = re.sub(pasted, known, address, flags=re.IGNORECASE)
    asset = AppriseAsset(
        app_id="backstay",
        app_desc="backstay",
        image_url_mask="",
        image_url_logo="",
        interpret_emojis=False,
        default_service_retry=2,
        default_service_wait=1.0,
        service_timeout=0,  # With one, Apprise sends from a pool that the process must wait for.
    )
    try:
        with apprise_logs():
            service = Apprise.instantiate(address, asset)
    except Exception:  # Each service has a parser of its own, whose errors may quote the address.
        service = None
    # Apprise would take each word after a topic for another topic, which anyone may read.
    has_words = len(address.partition("?")[0].split()) > 1
    if service is None or (isinstance(service, NotifyNtfy) and (has_words or not service.topics)):
        raise ValueError(_NOT_KNOWN)
    if "rto=" not in address:  # Apprise's 4 s would send a slow service each message three times.
        service.socket_read_timeout = _READ_SECONDS
    if "overflow=" not in address:  # Else a short limit, such as SMS's, could cut off the link.
        service.overflow_mode = OverflowMode.SPLIT
    return service


def _known(url: SecretStr) -> SecretStr:
    _service(url)
    return url


class Notify(Section):
    """A place where people are told of events."""

    url: Annotated[SecretStr, AfterValidator(_known)]
    """An Apprise URL, a Slack or Discord webhook, or an ntfy topic's address."""
    events: Events = ("approval.requested", "session.looping", "budget.*", "target.down")
    """The types of event that it gets, as globs."""

    @property
    def event_types(self) -> frozenset[str]:
        return event_types(self.events)

    def service(self) -> "NotifyBase":
        return _service(self.url)
