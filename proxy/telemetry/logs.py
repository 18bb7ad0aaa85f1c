"""Structured logs: JSON lines, or aligned text on a terminal."""

import json
import logging
import os
import select
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import msgspec
import structlog
from structlog.typing import EventDict, Processor

from proxy.core.hooks import EVENT_TYPES
from proxy.core.text import printable
from proxy.telemetry import events

# A request's own line already tells of the first three.
_LOGGED = set(EVENT_TYPES) - {
    "request.started",
    "attempt.failed",
    "session.rescued",
    "approval.heartbeat",
}
_MODELS_WORDS = ("arguments", "command")
_SIGN_IN_LIBRARIES = ("azure", "botocore", "google", "msal")
_BACKLOG = 20_000
_BATCH_SECONDS = 0.05

_encode = msgspec.json.Encoder().encode

log = structlog.get_logger()


def log_event(event: events.InternalEvent) -> None:
    """One line a request, and one for each change to a session."""
    if event.type in _LOGGED:
        fields = {key: it for key, it in event.data().items() if it is not None or key == "usd"}
        for key in _MODELS_WORDS:
            fields.pop(key, None)
        log.info(event.type, **fields)


@contextmanager
def logging_to_stderr(*, terminal: bool = False) -> Iterator[Callable[[str], None]]:
    """Set up this process's logs. A program that embeds the proxy sets up structlog itself.

    `terminal` says that they reach one through a pipe. It yields what writes a line as it is.
    """
    writer = _LineWriter(sys.stderr.fileno())
    structlog.configure(
        processors=_for_a_terminal() if terminal or sys.stderr.isatty() else [_json_line],
        logger_factory=lambda *_: writer,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryLogs()], force=True)
    logging.captureWarnings(True)
    try:
        yield writer.info
    finally:
        writer.close()


def _json_line(logger: object, level: str, entry: EventDict) -> str:
    """Always ASCII, so that nothing in it can act on a terminal."""
    entry["level"], entry["timestamp"] = level, (now := datetime.now(UTC))
    if "exc_info" in entry:
        entry = structlog.processors.format_exc_info(logger, level, entry)
    try:
        line = _encode(entry).decode()
    except (TypeError, UnicodeError):
        pass
    else:
        if line.isascii() and "\x7f" not in line:
            return line
    entry["timestamp"] = msgspec.to_builtins(now)
    return json.dumps(entry, default=repr, separators=(",", ":"))


def _for_a_terminal() -> list[Processor]:
    plain = structlog.dev.plain_traceback  # The rich one prints local variables, keys too.
    return [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
        _escape,
        structlog.dev.ConsoleRenderer(exception_formatter=plain),
    ]


def _escape(_logger: object, _level: str, entry: EventDict) -> EventDict:
    for key, value in entry.items():
        if isinstance(value, str):
            lines = value.split("\n") if key == "exception" else [value]
            entry[key] = "\n".join(map(printable, lines))
    return entry


class _LibraryLogs(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if record.name.startswith(_SIGN_IN_LIBRARIES):
            return  # They may quote a credential, and `sign_in.failed` tells what matters.
        if type(error).__module__ == "aiohttp.http_exceptions":
            # Its text quotes the offending header, which may be a key.
            log.warning("http.unreadable", error=type(error).__name__)
        else:
            log.warning("library", logger=record.name, message=record.getMessage(), exc_info=error)


class _LineWriter:
    """Writes from a thread, so that a reader that stalls cannot stall the requests."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lines: deque[str] = deque()
        self._dropped = 0
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="logs", daemon=True)
        self._thread.start()

    def info(self, line: str) -> None:
        if len(self._lines) >= _BACKLOG:
            self._dropped += 1
            return
        self._lines.append(line)
        if not self._wake.is_set():
            self._wake.set()
        if self._dropped and len(self._lines) < _BACKLOG // 2:
            dropped, self._dropped = self._dropped, 0
            log.warning("log.dropped", lines=dropped)

    debug = warning = error = critical = info

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join(timeout=2)

    def _run(self) -> None:
        while self._lines or not self._closing.is_set():
            self._closing.wait(_BATCH_SECONDS)
            if batch := [self._lines.popleft() for _ in range(len(self._lines))]:
                with suppress(OSError):  # Nobody is reading, so there is nobody to tell.
                    self._write("\n".join(batch).encode(errors="backslashreplace") + b"\n")
                continue
            # Only an idle writer sleeps, so that a busy proxy never pays to wake it.
            self._wake.clear()
            if not self._lines and not self._closing.is_set():
                self._wake.wait()

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
