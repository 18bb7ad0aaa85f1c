"""HTTP to another process of this proxy, over a Unix socket."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp


class Peer:
    """Raises OSError if the process is gone."""

    def __init__(self, path: Path) -> None:
        self._client = aiohttp.ClientSession(
            # No connection is kept, since the next call may be to this process's replacement.
            connector=aiohttp.UnixConnector(str(path), force_close=True, limit=0),
            timeout=aiohttp.ClientTimeout(),
            raise_for_status=True,
        )

    async def call(self, name: str, body: bytes = b"") -> bytes:
        async with self.stream(name, body) as answer:
            return await answer.read()

    @asynccontextmanager
    async def stream(self, name: str, body: bytes) -> AsyncIterator[aiohttp.StreamReader]:
        try:
            async with self._client.post(f"http://localhost/{name}", data=body) as response:
                yield response.content
        except aiohttp.ClientError as error:
            raise ConnectionError(str(error)) from error

    async def close(self) -> None:
        await self._client.close()
