"""What the demo runs: simulated providers, the real proxy in front of them, and a client."""

import json
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import structlog

from proxy.app import create_app
from proxy.config import locator, parse_config
from proxy.server.process import listening
from proxy.simulator import Simulator

# A simulated answer has a few words, so these are far above real prices.
_DEAR, _CHEAP = {"input": 300, "output": 1500}, {"input": 100, "output": 400}
_FREE = {"input": 0, "output": 0}

METRICS_TOKEN = "demo-metrics"  # config/prometheus.yml sends it.
_BUDGETS = {
    "platform": {"usd": 5000, "per": "day"},
    "support": {"usd": 50, "per": "day"},
    "nightly": {"usd": 5, "per": "day"},
}
"""By client. The last is soon spent."""


@dataclass(frozen=True, slots=True)
class Received:
    """A streamed answer, as the client got it."""

    text: str
    called: bool
    headers: Mapping[str, str]

    def __getitem__(self, name: str) -> str:
        return self.headers.get(f"x-backstay-{name}", "")


@dataclass(frozen=True, slots=True)
class Deployment:
    url: str
    primary: Simulator
    fallback: Simulator
    local: Simulator
    """It serves only if the demo stays."""
    client: aiohttp.ClientSession
    token: str
    console_token: str
    session_prefix: str
    """What the proxy puts before the ids of the scenarios' sessions."""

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
        headers = {"x-backstay-session": session, "x-backstay-key": _key_of(client)}
        return await self.client.post(f"{self.url}/v1/chat/completions", json=body, headers=headers)

    async def work(self, run: str) -> str:
        """Plays an agent under `backstay run` whose calls all fail. Returns how it ended."""
        url = f"{self.url}/s/{run}/run/v1/chat/completions"
        headers = {"x-backstay-key": _key_of("platform")}
        history: list[dict[str, Any]] = [{"role": "user", "content": "Fix the tests."}]
        while True:
            body = {"model": "demo", "messages": history, "max_tokens": 200}
            async with self.client.post(url, json=body, headers=headers) as response:
                answer = await response.json()
            if "error" in answer:
                return str(answer["error"]["code"])
            history.append(message := answer["choices"][0]["message"])
            if not (calls := message.get("tool_calls")):
                return "finished"
            history.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": "1 failed"})

    async def ask(self, session: str, **request: str) -> Received:
        async with await self.send(session, **request) as response:
            lines = (await response.text()).splitlines()
        chunks = (json.loads(line[6:]) for line in lines if line.startswith("data: {"))
        deltas = [choice["delta"] for chunk in chunks for choice in chunk.get("choices", ())]
        text = "".join(delta.get("content") or "" for delta in deltas)
        return Received(text, any("tool_calls" in delta for delta in deltas), response.headers)


@asynccontextmanager
async def set_up(listen: str, *, stay: bool = False) -> AsyncIterator[Deployment]:
    # What the demo prints takes the place of the request log.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    # If it stays, it takes the user's own token, so that `backstay status` works.
    token = locator.generated_token() if stay else secrets.token_hex()
    shown = secrets.token_hex(8)  # That one also opens their real proxy, so it is never printed.
    async with AsyncExitStack() as stack:
        providers = primary, fallback, local = [*map(Simulator, ("primary", "fallback", "local"))]
        urls = {
            each.name: (await stack.enter_async_context(each.serving())).url
            for each in (providers if stay else (primary, fallback))
        }
        settings = staying_config(urls, token, shown) if stay else _short_config(urls, token)
        settings["history"] = {"store": f"{stack.enter_context(TemporaryDirectory())}/demo.db"}
        config = parse_config({"listen": listen, **settings})
        url = await stack.enter_async_context(listening(create_app(config), config.listen))
        timeout = aiohttp.ClientTimeout(sock_read=30)  # A held call has heartbeats.
        client = await stack.enter_async_context(aiohttp.ClientSession(timeout=timeout))
        # The commands must go on finding a real proxy. A note of this same URL is a stale one.
        if stay and locator.saved_url() in (None, url):
            stack.enter_context(locator.advertised(url))
        prefix = "platform:" if config.clients else ""
        yield Deployment(url, primary, fallback, local, client, token, shown, prefix)


def _short_config(urls: Mapping[str, str], token: str) -> dict[str, Any]:
    """All that the scenarios need."""
    return {
        "providers": {name: {"base_url": url} for name, url in urls.items()},
        "routes": [{"model": "demo", "targets": [{"provider": it, "price": _DEAR} for it in urls]}],
        "retry": {"attempts": 1},  # A retry would hide a primary that fails only by turns.
        "state": "memory",
        "admin": {"token": token},
        "approvals": {"presets": ["shell"]},
        "allow_anonymous": True,  # There is no key here for a stranger to spend.
    }


def staying_config(urls: Mapping[str, str], token: str, console_token: str) -> dict[str, Any]:
    """With more routes, and clients with budgets, so that every view has something in it."""
    coding = [
        {"provider": "primary", "model": "large", "price": _DEAR},
        {"provider": "fallback", "model": "large", "price": _DEAR},
        {"provider": "local", "model": "open-weights", "price": _FREE},
    ]
    chat = [
        {"provider": "primary", "model": "small", "price": _CHEAP},
        {"provider": "local", "model": "open-weights", "price": _FREE},
    ]
    return _short_config(urls, token) | {
        "routes": [
            {"name": "coding", "model": "demo", "targets": coding},
            {"name": "chat", "model": "demo-chat", "targets": chat},
        ],
        "clients": {name: {"key": _key_of(name), "budget": it} for name, it in _BUDGETS.items()},
        "admin": {
            "token": token,
            "tokens": {"demo": {"token": console_token, "role": "admin"}},
            "metrics_token": METRICS_TOKEN,
        },
        "approvals": {"presets": ["shell"], "timeout": "2m"},
        "sticky": {"ttl": "5m"},
        "sessions": {"max": 5000},
        "allow_anonymous": False,
    }


def _key_of(client: str) -> str:
    return f"demo-{client}"
