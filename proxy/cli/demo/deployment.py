"""The demo's cast: simulated providers, the real proxy in front of them, and a client."""

import json
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import aiohttp
import structlog

from proxy.app import create_app
from proxy.cli.demo import settings
from proxy.config import locator, parse_config
from proxy.server.process import listening
from proxy.simulator import Simulator


@dataclass(frozen=True, slots=True)
class Heard:
    """A streamed answer, as the client got it."""

    text: str
    called: bool
    headers: Mapping[str, str]

    def __getitem__(self, name: str) -> str:
        return self.headers.get(f"x-backstay-{name}", "")


@dataclass(frozen=True, slots=True)
class Stage:
    url: str
    primary: Simulator
    fallback: Simulator
    local: Simulator
    """It serves only if the demo stays."""
    client: aiohttp.ClientSession
    token: str
    console_token: str

    async def admin(self, method: str, path: str, body: object = None) -> aiohttp.ClientResponse:
        url, headers = f"{self.url}/admin/{path}", {"authorization": f"Bearer {self.token}"}
        return await self.client.request(method, url, json=body, headers=headers)

    async def send(
        self,
        session: str,
        *,
        client: str = "platform",
        model: str = "demo",
        prompt: str = "Who is answering?",
    ) -> aiohttp.ClientResponse:
        body = {
            "model": model,
            "messages": [{"role": "user", "content": prompt}],
            "stream": True,
            "max_tokens": 200,  # Else each request would reserve a whole budget.
            "stream_options": {"include_usage": True},
        }
        headers = {"x-backstay-session": session, "x-backstay-key": settings.key_of(client)}
        return await self.client.post(f"{self.url}/v1/chat/completions", json=body, headers=headers)

    async def ask(self, session: str, **request: str) -> Heard:
        async with await self.send(session, **request) as response:
            lines = (await response.text()).splitlines()
        chunks = (json.loads(line[6:]) for line in lines if line.startswith("data: {"))
        deltas = [choice["delta"] for chunk in chunks for choice in chunk.get("choices", ())]
        text = "".join(delta.get("content") or "" for delta in deltas)
        return Heard(text, any("tool_calls" in delta for delta in deltas), response.headers)


@asynccontextmanager
async def set_up(listen: str, *, stay: bool = False) -> AsyncIterator[Stage]:
    # The story takes the place of the request log.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    # If it stays, it takes the user's own token, so that `backstay status` works.
    token = locator.generated_token() if stay else secrets.token_hex()
    shown = secrets.token_hex(8)  # That one also opens their real proxy, so it is never printed.
    async with AsyncExitStack() as stack:
        cast = primary, fallback, local = [*map(Simulator, ("primary", "fallback", "local"))]
        urls = {
            each.name: (await stack.enter_async_context(each.serving())).url
            for each in (cast if stay else (primary, fallback))
        }
        chosen = settings.lasting(urls, token, shown) if stay else settings.brief(urls, token)
        config = parse_config({"listen": listen, **chosen})
        url = await stack.enter_async_context(listening(create_app(config), config.listen))
        timeout = aiohttp.ClientTimeout(sock_read=30)  # A held call has heartbeats.
        client = await stack.enter_async_context(aiohttp.ClientSession(timeout=timeout))
        # The commands must go on finding a real proxy. A note of this same URL is a stale one.
        if stay and locator.saved_url() in (None, url):
            stack.enter_context(locator.advertised(url))
        yield Stage(url, primary, fallback, local, client, token, shown)
