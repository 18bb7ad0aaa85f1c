"""One small exchange with a server that is not a model's provider."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

import aiohttp
from yarl import URL

from proxy.transport.egress import Egress
from proxy.transport.faults import TransportError, describe

_PATIENCE_SECONDS = 8
_LONGEST_REPLY = 1024 * 1024


class FetchError(Exception):
    """Its message holds no URL, and so no credential."""


async def fetch(
    url: str, headers: Mapping[str, str], body: str | None, ca_file: Path | None
) -> tuple[int, bytes]:
    """A POST if there is a body, else a GET. It follows no redirect."""
    try:
        egress = await asyncio.to_thread(Egress, URL(url), ca_file=ca_file)
        async with (
            asyncio.timeout(_PATIENCE_SECONDS),
            aiohttp.ClientSession(headers={"accept": "application/json"}) as session,
            session.request(
                "GET" if body is None else "POST",
                url,
                headers=headers,
                data=body,
                allow_redirects=False,
                proxy=egress.proxy,
                ssl=egress.tls,
            ) as response,
        ):
            reply = bytearray()
            async for chunk in response.content.iter_any():
                reply += chunk
                if len(reply) > _LONGEST_REPLY:
                    raise FetchError("its reply is over 1 MiB")
            return response.status, bytes(reply)
    except TimeoutError:
        raise FetchError(f"no answer within {_PATIENCE_SECONDS} seconds") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        fault = TransportError()
        fault.__cause__ = error
        raise FetchError(describe(fault).message) from None
