"""Delivering an event to a URL, signed as the Standard Webhooks specification says."""

import base64
import hmac
import secrets
import time

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_random_exponential
from yarl import URL

from proxy.config import Hook
from proxy.deadlines import Deadline
from proxy.hooks.errors import HookError
from proxy.hooks.feed import Published
from proxy.transport.connection import Sending
from proxy.transport.egress import Egress
from proxy.transport.faults import underlying
from proxy.transport.pool import HttpClient

_ATTEMPTS = 4
_BACKOFF = wait_random_exponential(0.5, 4, min=0.1)


class Webhook:
    def __init__(self, hook: Hook) -> None:
        self._url = URL(hook.webhook or "")
        self._key = hook.signing_key
        self._timeout = hook.timeout
        self._egress = Egress(self._url)
        self._client = HttpClient()

    async def aclose(self) -> None:
        await self._client.close()

    async def deliver(self, event: Published) -> None:
        """Every try has the same id, so that a receiver can tell a repeat."""
        retrying = AsyncRetrying(
            retry=retry_if_exception(
                lambda error: isinstance(error, HookError) and error.transient
            ),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=_BACKOFF,
            reraise=True,
        )
        await retrying(self._post, f"msg_{secrets.token_hex(12)}", event.json)

    async def _post(self, message_id: str, body: bytes) -> None:
        now = int(time.time())
        signature = hmac.digest(self._key, f"{message_id}.{now}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "user-agent": "backstay",
            "webhook-id": message_id,
            "webhook-timestamp": str(now),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            with Deadline(self._timeout):
                response = await self._client.send(
                    self._url, headers, body, self._egress, Sending()
                )
        except OSError as error:
            # Only its type: the text may quote the URL, which may be a secret.
            raise HookError(type(underlying(error)).__name__, transient=True) from None
        response.close()
        if response.status >= 300:
            transient = response.status in (408, 429) or response.status >= 500
            raise HookError(f"HTTP {response.status}", transient=transient)
