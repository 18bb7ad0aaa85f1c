"""The demo's cast: two simulated providers, the real proxy in front of them, and a client."""

import json
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import aiohttp
import structlog

from proxy.app import create_app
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
    client: aiohttp.ClientSession
    token: str

    async def admin(self, method: str, path: str, body: object = None) -> aiohttp.ClientResponse:
        url, headers = f"{self.url}/admin/{path}", {"authorization": f"Bearer {self.token}"}
        return await self.client.request(method, url, json=body, headers=headers)

    async def send(self, session: str) -> aiohttp.ClientResponse:
        body = {
            "model": "demo",
            "messages": [{"role": "user", "content": "Who is answering?"}],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        headers = {"x-backstay-session": session}
        return await self.client.post(f"{self.url}/v1/chat/completions", json=body, headers=headers)

    async def ask(self, session: str) -> Heard:
        async with await self.send(session) as response:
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
    async with AsyncExitStack() as stack:
        primary = await stack.enter_async_context(Simulator("primary").serving())
        fallback = await stack.enter_async_context(Simulator("fallback").serving())
        config = parse_config(
            {
                "listen": listen,
                "providers": {each.name: {"base_url": each.url} for each in (primary, fallback)},
                "routes": [
                    {
                        "model": "demo",
                        "targets": [{"provider": "primary"}, {"provider": "fallback"}],
                    }
                ],
                "retry": {"attempts": 1},  # A retry would hide a primary that fails only by turns.
                "state": "memory",
                "admin": {"token": token},
                "approvals": {"presets": ["shell"]},
                "allow_anonymous": True,  # There is no key here for a stranger to spend.
            }
        )
        url = await stack.enter_async_context(listening(create_app(config), config.listen))
        timeout = aiohttp.ClientTimeout(total=30)
        client = await stack.enter_async_context(aiohttp.ClientSession(timeout=timeout))
        if stay:
            stack.enter_context(locator.advertised(url))
        yield Stage(url, primary, fallback, client, token)
