"""Handing a message to Apprise. Only a config with `notify` imports this."""

import re
import threading
from concurrent.futures import Future
from dataclasses import dataclass

from apprise import Apprise, NotifyFormat

from proxy.config.notify import Notify, apprise_logs
from proxy.notify.backlog import Message

_LONGEST = 3500  # ntfy turns over 4,096 bytes into an attachment.
_TITLE_AND_COUNTS = 400
_STATUS = re.compile(r"error=(\d{3})")


@dataclass(frozen=True, slots=True)
class Failure:
    cause: str
    """In our own words, since Apprise's may quote the address."""
    transient: bool = False


class Service:
    def __init__(self, entry: Notify) -> None:
        service = entry.service()
        self.name = str(service.service_name)
        self.room = min(service.body_maxlen, _LONGEST) - _TITLE_AND_COUNTS
        self._format = service.resolve_format()  # Its own, so that Apprise converts nothing.
        self.is_html = self._format == NotifyFormat.HTML
        self._apprise = Apprise(service, asset=service.asset)

    def send(self, message: Message) -> Future[Failure | None]:
        """Its thread is a daemon, so no exit waits for it."""
        outcome: Future[Failure | None] = Future()
        outcome.set_running_or_notify_cancel()
        threading.Thread(target=self._send, args=(message, outcome), daemon=True).start()
        return outcome

    def _send(self, message: Message, outcome: Future[Failure | None]) -> None:
        sent = False
        with apprise_logs() as logs:
            try:
                sent = bool(
                    self._apprise.notify(message.body, message.title, body_format=self._format)
                )
            finally:
                outcome.set_result(None if sent else _failure(" ".join(logs)))


def _failure(logs: str) -> Failure:
    if statuses := _STATUS.findall(logs):
        status = int(statuses[-1])
        return Failure(f"it answered HTTP {status}", transient=status == 429 or status >= 500)
    if "connection" in logs.lower():
        return Failure("the connection failed or timed out", transient=True)
    return Failure("it was not accepted; check the address's credentials and recipients")
