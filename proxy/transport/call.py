"""Reading a provider's error, and judging it with every credential taken out."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from aiohttp import ClientResponse

from proxy.config import Target
from proxy.core.failure import Failure, ProviderError
from proxy.core.secrets import redact
from proxy.core.text import shorten
from proxy.deadlines import Deadline
from proxy.formats import errors
from proxy.formats.base import MalformedError
from proxy.routing.failures import classify
from proxy.transport import headers
from proxy.transport.faults import TRANSPORT_ERRORS
from proxy.transport.pool import is_being_cancelled, next_bytes
from proxy.transport.provider import Upstream

EPILOGUE_SECONDS = 3.0
"""Once a reply's outcome is known, the rest of it is not worth a longer wait."""

_LONGEST_ERROR = 64 * 1024
_LONGEST_MESSAGE = 2000
_LONGEST_CODE = 100


async def read_error(response: ClientResponse) -> ProviderError:
    """For any status but a success. Raises MalformedError for a redirect."""
    if response.status < 400:
        raise MalformedError(f"it redirects ({response.status}); check its base_url")
    body = b""
    with suppress(*TRANSPORT_ERRORS), Deadline(EPILOGUE_SECONDS):
        while len(body) < _LONGEST_ERROR and (chunk := await next_bytes(response)):
            body += chunk
    if is_being_cancelled():
        raise asyncio.CancelledError
    return errors.from_http(response.status, body[:_LONGEST_ERROR])


def judge(
    upstream: Upstream, target: Target, response: ClientResponse, error: ProviderError
) -> Failure:
    passed_on = headers.for_client(response.headers)
    wait = headers.retry_after(passed_on, time.time())
    failure = classify(
        error if wait is None else replace(error, retry_after=wait),
        configured_model=target.model is not None,
        forward_auth=upstream.settings.forward_auth,
        rules=upstream.settings.failures,
        vendor=upstream.settings.vendor,
    )
    # It is judged as it came and shortened last, so that no half of a key is left unrecognised.
    hide = partial(redact, secrets=upstream.secrets(response))
    return replace(
        failure,
        message=shorten(hide(failure.message), _LONGEST_MESSAGE) or "The provider gave no reason.",
        code=shorten(hide(failure.code), _LONGEST_CODE),
        body=hide(failure.body.decode(errors="replace")).encode(),
        headers={name: hide(value) for name, value in passed_on.items()},
    )
