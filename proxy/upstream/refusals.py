"""Reading a provider's error, and judging it with every credential taken out."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from aiohttp import ClientResponse

from proxy.config import Target
from proxy.dialects import errors
from proxy.dialects.base import MalformedError
from proxy.model.failure import Failure, ProviderError
from proxy.policy.failures import classify
from proxy.upstream import headers
from proxy.upstream.credentials import redact
from proxy.upstream.faults import TRANSPORT_ERRORS
from proxy.upstream.pool import is_being_cancelled
from proxy.upstream.provider import Upstream

EPILOGUE_SECONDS = 3.0
"""Once a reply's outcome is known, the rest of it is not worth a longer wait."""

_LONGEST_ERROR = 64 * 1024


async def read_error(upstream: Upstream, response: ClientResponse) -> ProviderError:
    """For any status but a success. Raises MalformedError for a redirect."""
    if response.status < 400:
        raise MalformedError(f"it redirects ({response.status}); check its base_url")
    deadline = asyncio.get_running_loop().time() + EPILOGUE_SECONDS
    body = b""
    while len(body) < _LONGEST_ERROR and (chunk := await read_if_prompt(response, deadline)):
        body += chunk
    # Before it is parsed, since shortening a message could leave half a key unrecognised.
    text = redact(body[:_LONGEST_ERROR].decode(errors="replace"), upstream.secrets(response))
    return errors.from_http(response.status, text.encode())


def judge(
    upstream: Upstream, target: Target, response: ClientResponse, error: ProviderError
) -> Failure:
    passed_on = headers.for_client(response.headers)
    wait = headers.retry_after(passed_on, time.time())
    secrets = upstream.secrets(response)
    error = replace(
        error,
        message=redact(error.message, secrets) or "The provider reported an error.",
        codes=tuple(redact(code, secrets) for code in error.codes),
        retry_after=error.retry_after if wait is None else wait,
    )
    failure = classify(
        error,
        configured_model=target.model is not None,
        forward_auth=upstream.settings.forward_auth,
    )
    return replace(failure, headers=passed_on)


async def read_if_prompt(response: ClientResponse, deadline: float) -> bytes:
    """The next bytes, or none if the connection breaks or keeps them past the deadline."""
    with suppress(*TRANSPORT_ERRORS):
        async with asyncio.timeout_at(deadline):
            return await response.content.readany()
    if is_being_cancelled():
        raise asyncio.CancelledError
    return b""
