"""Structured logs: JSON lines, or aligned text on a terminal."""

import json
import logging
import os
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import msgspec
import structlog
from msgspec.structs import astuple, replace
from structlog.typing import EventDict, Processor

from proxy.core.hooks import EVENT_TYPES
from proxy.core.text import printable
from proxy.core.turn import Turn
from proxy.telemetry import events

_TOLD_BY_A_REQUESTS_LINE = {"request.started", "attempt.failed", "session.rescued"}
_CHANGES = set(EVENT_TYPES) - _TOLD_BY_A_REQUESTS_LINE - {"request.finished", "approval.heartbeat"}
_MODELS_WORDS = ("arguments", "command")
_SHOWN_WHEN_NULL = "usd"
_SIGN_IN_LIBRARIES = ("azure", "botocore", "google", "msal")
_CLOSED = "the handler is closed"
_BACKLOG = 20_000
_PAUSE = 0.05
_BUSY_PAUSE = 0.25
"""After a batch of `_BUSY_LINES`, since waking the writer costs as much as that many lines."""
_BUSY_LINES = 10

_Line = str | tuple[Turn, float]
"""Its text, or a request and the time of its end, which the writer's thread makes into JSON."""

_RequestLine = msgspec.defstruct(
    "RequestLine",
    [
        (name, object, msgspec.UNSET if name == _SHOWN_WHEN_NULL else None)
        for name in (*Turn.__struct_fields__, "event", "level", "timestamp")
    ],
    omit_defaults=True,
)

_encode = msgspec.json.Encoder().encode
_json_writer: "_LineWriter | None" = None

log = structlog.get_logger()


def log_events(bus: events.Bus) -> None:
    """One line a request, and one for each change to a session."""
    bus.subscribe(_log_request, events.RequestFinished)
    bus.subscribe_to_types(_log_event, _CHANGES.__contains__)


@contextmanager
def logging_to_stderr(*, terminal: bool = False) -> Iterator[Callable[[str], None]]:
    """Set up this process's logs. A program that embeds the proxy sets up structlog itself.

    `terminal` says that they reach one through a pipe. It yields what writes a line as it is.
    """
    global _json_writer
    writer = _LineWriter(sys.stderr.fileno())
    _json_writer = None if terminal or sys.stderr.isatty() else writer
    structlog.configure(
        processors=[_json_line] if _json_writer else _for_a_terminal(),
        logger_factory=lambda *_: writer,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryLogs()], force=True)
    logging.captureWarnings(True)
    try:
        yield writer.info
    finally:
        _json_writer = None
        writer.close()


def _log_request(event: events.RequestFinished) -> None:
    if not _json_writer:
        return _log_event(event)
    turn = event.turn
    if turn.partial_text:  # It is not logged, and would fill a backlog.
        turn = replace(turn, partial_text=None)
    return _json_writer.info((turn, time.time()))


def _log_event(event: events.InternalEvent) -> None:
    data = event.data()
    fields = {key: it for key, it in data.items() if it is not None or key == _SHOWN_WHEN_NULL}
    for key in _MODELS_WORDS:
        fields.pop(key, None)
    log.info(event.type, **fields)


def _texts(lines: list[_Line]) -> Iterator[str]:
    for line in lines:
        if isinstance(line, str):
            yield line
            continue
        turn, at = line
        try:
            when = datetime.fromtimestamp(at, UTC)
            yield _as_json(_RequestLine(*astuple(turn), events.RequestFinished.type, "info", when))
        except Exception:  # It must not end the thread, and all logging with it.
            log.exception("listener.failed", type=events.RequestFinished.type)


def _json_line(logger: object, level: str, entry: EventDict) -> str:
    entry["level"], entry["timestamp"] = level, datetime.now(UTC)
    return _as_json(structlog.processors.format_exc_info(logger, level, entry))


def _as_json(entry: object) -> str:
    """Always ASCII, so that nothing in it can act on a terminal."""
    try:
        line = _encode(entry).decode()
    except (TypeError, UnicodeError):
        pass
    else:
        if line.isascii() and "\x7f" not in line:
            return line
    return json.dumps(entry, default=_plain, separators=(",", ":"))


def _plain(value: object) -> object:
    is_known = isinstance(value, datetime | msgspec.Struct)
    return msgspec.to_builtins(value, enc_hook=repr) if is_known else repr(value)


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
        if "uvloop.loop.SSLProtocol" in record.getMessage() and _CLOSED in str(error):
            return  # It has tried to finish the handshake of a request that was just cancelled.
        if type(error).__module__ == "aiohttp.http_exceptions":
            # Its text quotes the offending header, which may be a key.
            log.warning("http.unreadable", error=type(error).__name__)
        else:
            log.warning("library", logger=record.name, message=record.getMessage(), exc_info=error)


class _LineWriter:
    """Writes from a thread, so that a reader that stalls cannot stall the requests."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lines: deque[_Line] = deque()
        self._dropped = 0
        self._is_idle = False
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="logs", daemon=True)
        self._thread.start()

    def info(self, line: _Line) -> None:
        if len(self._lines) >= _BACKLOG:
            self._dropped += 1
            return
        self._lines.append(line)
        if self._is_idle:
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
            if batch := [self._lines.popleft() for _ in range(len(self._lines))]:
                with suppress(OSError):  # Nobody is reading, so there is nobody to tell.
                    self._write("\n".join(_texts(batch)).encode(errors="backslashreplace") + b"\n")
                self._closing.wait(_PAUSE if len(batch) < _BUSY_LINES else _BUSY_PAUSE)
                continue
            # Only an idle writer sleeps, so that a busy proxy never pays to wake it.
            self._is_idle = True
            if not self._lines:
                self._wake.wait()
                self._wake.clear()
            self._is_idle = False

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
