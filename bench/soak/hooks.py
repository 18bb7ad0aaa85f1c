"""The Python hook, which runs in the proxy, and the webhook's receiver, which runs in the soak."""

import base64
import hmac
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from ssl import SSLContext
from typing import Self

from aiohttp import web

from bench.soak import settings
from proxy import Event, HookRequest


class PythonHook:
    async def on_event(self, event: Event) -> None:
        _note(f"{event.data['id']}\n")

    async def before_request(self, request: HookRequest) -> str | None:
        return "It is unwelcome." if settings.UNWELCOME in str(request.body) else None


def _note(line: str) -> None:
    with Path(os.environ["HOME"], "hooked").open("ab", buffering=0) as file:
        file.write(line.encode())


class Receiver:
    def __init__(self) -> None:
        self.url = ""
        self.deliveries: dict[str, tuple[str, str]] = {}
        """The approval and the decision of each that was rightly signed, by the delivery's id."""
        self._server = web.Server(self._receive, access_log=None)

    @asynccontextmanager
    async def serving(self, tls: SSLContext) -> AsyncIterator[Self]:
        runner = web.ServerRunner(self._server, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            self.url = f"https://127.0.0.1:{runner.addresses[0][1]}/"
            yield self
        finally:
            await runner.cleanup()

    def hang_up(self) -> None:
        for each in self._server.connections:
            if each.transport:
                each.transport.abort()

    async def _receive(self, request: web.BaseRequest) -> web.Response:
        body, headers = await request.read(), request.headers
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(settings.WEBHOOK_KEY, signed, "sha256"))
        if headers["webhook-signature"] != f"v1,{signature.decode()}":
            return web.Response(status=401)
        approval = json.loads(body)["data"]
        self.deliveries[headers["webhook-id"]] = approval["id"], approval["decision"]
        return web.Response(status=204)
