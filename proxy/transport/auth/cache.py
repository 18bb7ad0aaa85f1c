"""Fetching a credential once for all who wait, and renewing it before it lapses."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import structlog

from proxy.core.clock import Clock
from proxy.core.secrets import mask
from proxy.core.text import printable, shorten

T = TypeVar("T")

LONGEST_FETCH = 10.0
_AFTER_A_FAILURE = 2.0
"""How long a failure stands for, so that a busy proxy does not hammer what is broken."""
_RENEWED_AFTER = 0.8
"""Of its lifetime."""
_NEWLY_REPLACED = 10.0
"""If a replacement is refused this soon, another would be too."""

log = structlog.get_logger()


class SignInError(Exception):
    """Its message is in plain words, and holds no secret."""


@dataclass(frozen=True, slots=True, eq=False)
class Credential:
    lifetime: float
    key: str | None = field(default=None, repr=False)
    """Goes where a configured key would."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    sign: Callable[[str, str, bytes], Mapping[str, str]] | None = None
    """Gives the headers for a method, a URL and a body."""


class Source(Protocol):
    async def fetch(self, afresh: bool) -> Credential:
        """`afresh` if the last was refused, so that no library's own cache may answer."""


class CredentialCache:
    def __init__(self, source: Source, clock: Clock) -> None:
        self._source, self._clock = source, clock
        self._current: Credential | None = None
        self._fetched_at = self._failed_at = self._replaced_at = -float("inf")
        self._failure = ""
        self._refused = False
        self._fetching: asyncio.Task[None] | None = None

    async def get(self) -> Credential:
        """Raises SignInError."""
        now, current = self._clock(), self._current
        age = now - self._fetched_at
        if current and age < current.lifetime * _RENEWED_AFTER:
            return current
        if not self._fetching and now - self._failed_at >= _AFTER_A_FAILURE:
            self._fetching = asyncio.create_task(self._fetch())
        if current and age < current.lifetime:
            return current
        if self._fetching:
            await asyncio.shield(self._fetching)
        if self._failure or not self._current:
            raise SignInError(self._failure or "its credentials are being replaced")
        return self._current

    def refused(self, credential: Credential) -> bool:
        """Tells whether another is worth a try."""
        if credential is self._current:
            if self._clock() - self._replaced_at < _NEWLY_REPLACED:
                return False
            self._current, self._refused, self._replaced_at = None, True, self._clock()
        return True

    async def _fetch(self) -> None:
        began = self._clock()
        try:
            async with asyncio.timeout(LONGEST_FETCH):
                self._current = await self._source.fetch(self._refused)
            self._fetched_at, self._failure, self._refused = began, "", False
        except Exception as error:  # Each library has errors of its own, and lets others through.
            self._failed_at, self._failure = self._clock(), _explained(error)
            log.warning("sign_in.failed", error=self._failure)
        finally:
            self._fetching = None


async def in_thread(work: Callable[[], T]) -> T:
    """In one of its own, so that a library that hangs takes no worker and delays no exit."""
    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=run, name="sign-in", daemon=True).start()
    return await asyncio.wrap_future(result)


def _explained(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no credentials came within {LONGEST_FETCH:g} s"
    text = str(error) if isinstance(error, SignInError) else f"{type(error).__name__}: {error}"
    return shorten(printable(mask(" ".join(text.split()))), 400)
