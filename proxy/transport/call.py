"""One request to one target, from sending it to closing its connection."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from proxy.config import Target
from proxy.core.failure import Failure, FailureKind, ProviderError
from proxy.core.request import Caller, Request
from proxy.core.secrets import redact
from proxy.core.text import shorten, without_markup
from proxy.deadlines import Deadline, Watchdog, is_being_cancelled
from proxy.formats import errors
from proxy.formats.base import MalformedError
from proxy.routing.failures import classify
from proxy.transport import faults, headers
from proxy.transport.auth.cache import SignInError
from proxy.transport.connection import Sending
from proxy.transport.provider import Sent, Upstream
from proxy.transport.response import EPILOGUE_SECONDS, Response

ReadAnswer = Callable[[Response], Awaitable[ProviderError | Failure | None]]
"""Reads a reply whose status is a success. It may raise MalformedError."""

_LONGEST_ERROR = 64 * 1024
_LONGEST_MESSAGE = 2000
_LONGEST_CODE = 100


class BrokenCallError(Exception):
    """The provider neither answered nor said why."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def _raise_if_cancelled() -> None:
    if is_being_cancelled():
        raise asyncio.CancelledError


class UpstreamCall:
    def __init__(self, upstream: Upstream, target: Target, connect_timeout: float) -> None:
        self._upstream = upstream
        self._target = target
        self.sending = Sending(connect_timeout)
        self.watchdog = Watchdog()
        self.status: int | None = None
        self.provider_id: str | None = None

    async def run(
        self,
        request: Request,
        caller: Caller,
        first_timeout: tuple[str, float],
        read_answer: ReadAnswer,
        raise_if_cancelled: Callable[[], None] = _raise_if_cancelled,
    ) -> Failure | None:
        """The provider's error if it gives one, else BrokenCallError for any other fault.

        `first_timeout` is a name and a length. `read_answer` may set others on `watchdog`.
        """
        watchdog, response, sent = self.watchdog, None, Sent()
        error: ProviderError | Failure | None
        try:
            with watchdog:
                watchdog.allow(*first_timeout)
                while True:
                    raise_if_cancelled()
                    response = await self._upstream.post(request, caller, self.sending, sent)
                    self.status, self.provider_id = response.status, headers.id_in(response.headers)
                    raise_if_cancelled()
                    if response.status < 300:
                        error = await read_answer(response)
                        break
                    watchdog.excused = True
                    error = await _read_error(response)
                    if not self._upstream.may_do_better(error, sent):
                        break
                    response.close()
                    watchdog.excused = self.sending.sent = self.sending.replied = False
        except SignInError as fault:
            raise BrokenCallError(
                Failure(FailureKind.ACCOUNT, f"it cannot sign in: {fault}")
            ) from None
        except MalformedError as fault:
            raise BrokenCallError(Failure(FailureKind.MALFORMED, str(fault))) from None
        except OSError as fault:
            _raise_if_cancelled()
            if not watchdog.expired:
                raise BrokenCallError(faults.describe(fault)) from None
            message = f"no content within timeouts.{watchdog.name} ({watchdog.seconds:g} s)"
            raise BrokenCallError(Failure(FailureKind.TIMEOUT, message, 504)) from None
        finally:
            if response is not None:
                response.close()
        return self._classify(response, error) if isinstance(error, ProviderError) else error

    def _classify(self, response: Response, error: ProviderError) -> Failure:
        settings, passed_on = self._upstream.settings, headers.for_client(response.headers)
        wait = headers.retry_after(passed_on, time.time())
        failure = classify(
            error if wait is None else replace(error, retry_after=wait),
            configured_model=self._target.model is not None,
            forward_auth=settings.forward_auth,
            rules=settings.failures,
            vendor=settings.vendor,
        )
        # Classified as it came and shortened last, so that no half of a key is left unrecognised.
        hide = partial(redact, secrets=self._upstream.secrets(response.request_headers))
        message = shorten(without_markup(hide(failure.message)), _LONGEST_MESSAGE)
        return replace(
            failure,
            message=message or "The provider gave no reason.",
            replied=error.status,
            code=shorten(hide(failure.code), _LONGEST_CODE),
            body=hide(failure.body.decode(errors="replace")).encode(),
            headers={name: hide(value) for name, value in passed_on.items()},
        )


async def _read_error(response: Response) -> ProviderError:
    if response.status < 400:
        raise MalformedError(f"it redirects ({response.status}); check its base_url")
    body = b""
    with suppress(OSError), Deadline(EPILOGUE_SECONDS):
        while len(body) < _LONGEST_ERROR and (chunk := await response.read()):
            body += chunk
    _raise_if_cancelled()
    error = errors.from_http(response.status, body[:_LONGEST_ERROR])
    name = response.headers.get("x-amzn-errortype", "").partition(":")[0]
    return replace(error, codes=(name, *error.codes)) if name.isalnum() else error
