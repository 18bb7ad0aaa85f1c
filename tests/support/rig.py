"""A running proxy with the means to call it, in this process or as the real one."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from urllib.parse import quote

import aiohttp
import structlog
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from proxy.app import create_app
from proxy.config import parse_config
from proxy.simulator import Reply
from tests.support.log import Log
from tests.support.process import running

FROM_A = "This answer comes from A today."
FROM_B = "This answer comes from B today."
KEY_A, KEY_B = "sk-alpha-0123456789", "sk-beta-0123456789"
TOKEN = "the-admin-token"
ADMIN = {"authorization": f"Bearer {TOKEN}"}


def config_for(
    a, b, *, provider_a=(), provider_b=(), target_a=(), target_b=(), route=(), **settings
):
    """Route `main` takes every model to A, then B. Each gets one attempt unless `retry` is set."""
    every = ["chat", "responses", "messages"]
    targets = [{"provider": "a", **dict(target_a)}, {"provider": "b", **dict(target_b)}]
    return {
        "providers": {
            "a": {"api": every, "base_url": a.url, "api_key": KEY_A, **dict(provider_a)},
            "b": {"api": every, "base_url": b.url, "api_key": KEY_B, **dict(provider_b)},
        },
        "routes": [{"name": "main", "model": "*", "targets": targets, **dict(route)}],
        "retry": {"attempts": 1},
        "admin": {"token": TOKEN},
        **settings,
    }


@dataclass
class FakeClock:
    now: float = 1_800_000_000.0

    def __call__(self):
        return self.now


class Rig:
    def __init__(self, url, log, http, clock=None):
        self.url, self.process, self.http, self.clock = url, log, http, clock
        self.logged, self.lines, self.turn = log.logged, log.lines, log.turn

    def post(self, api, *turns, stream=True, session="s", headers=None, **fields):
        """A plain HTTP request. Await it, or enter it."""
        body = api.body(*turns, stream=stream, **fields)
        return self.http.post(self.url + api.path, json=body, headers=_headers(session, headers))

    async def text(self, api, *turns, **options):
        async with self.post(api, *turns, **options) as response:
            return await response.text()

    async def ask(self, api, *turns, session="s", headers=None, **options):
        """A request through the format's official SDK."""
        return await api.ask(self.url, *turns, headers=_headers(session, headers), **options)

    def admin(self, method, path, **options):
        url = URL(f"{self.url}/admin/{path}", encoded=True)
        return self.http.request(method, url, **{"headers": ADMIN, **options})

    async def get(self, path):
        async with self.admin("GET", path) as response:
            assert response.status == 200, await response.text()
            return await response.json()

    async def session(self, session="s"):
        return await self.get(f"sessions/{quote(session, '')}")

    async def act(self, action, session="s"):
        path = f"sessions/{quote(session, '')}"
        call = ("DELETE", path) if action == "delete" else ("POST", f"{path}/{action}")
        async with self.admin(*call) as response:
            assert response.status == 200, await response.text()
            return await response.json()

    async def held(self, count=1):
        """Waits for the `count`th call to be held, and returns its approval."""
        wanted = (await self.logged("approval.requested", count))[count - 1]["id"]
        return next(it for it in (await self.get("approvals"))["data"] if it["id"] == wanted)

    async def decide(self, approval, decision, **fields):
        body = {"decision": decision, **fields}
        async with self.admin("POST", f"approvals/{approval['id']}", json=body) as response:
            return response.status

    async def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        async with self.http.get(f"{self.url}/metrics", headers=ADMIN) as response:
            families = text_string_to_metric_families(await response.text())
        samples = [s for each in families for s in each.samples if s.name == f"backstay_{name}"]
        return sum(each.value for each in samples if labels.items() <= each.labels.items())


def _headers(session, others):
    return {**({"x-backstay-session": session} if session else {}), **(others or {})}


def results(turn):
    return [(attempt["target"], attempt["result"]) for attempt in turn["attempts"]]


async def events_of(proxy, provider, api, answer):
    """The events in which a provider streams an answer."""
    provider.script(Reply(answer))
    async with proxy.http.post(provider.url + api.path, json=api.body(stream=True)) as direct:
        return [each + b"\n\n" for each in (await direct.read()).split(b"\n\n")[:-1]]


async def read_until(response, marker):
    """Reads a stream until `marker` has arrived, and returns all of it so far."""
    text = b""
    while marker.encode() not in text:
        more = await response.content.readany()
        assert more, f"the stream ended before {marker!r}: {text!r}"
        text += more
    return text.decode()


def _client():
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
    )


@asynccontextmanager
async def in_process(a, b, aiohttp_server):
    log, servers = Log(), []

    def capture(_logger, level, line):
        log.record({**line, "level": level})
        raise structlog.DropEvent

    async def start(**settings):
        clock = FakeClock()
        config = parse_config({"state": "memory", **config_for(a, b, **settings)})
        servers.append(await aiohttp_server(create_app(config, clock=clock)))
        return Rig(str(servers[-1].make_url("")), log, http, clock)

    structlog.configure(processors=[structlog.processors.format_exc_info, capture])
    try:
        async with _client() as http:
            yield start
    finally:
        for server in servers:
            await server.close()
        structlog.reset_defaults()
    assert not log.lines("request.crashed") + log.lines("listener.failed")


@asynccontextmanager
async def real_process(a, b, folder, *, cold=False):
    async with AsyncExitStack() as stack, _client() as http:

        async def launch(*, env=None, wrapper=(), arguments=(), folder=folder, **settings):
            config = config_for(a, b, **settings)
            serving = running(
                config, folder, arguments=arguments, env=env, wrapper=wrapper, cold=cold
            )
            process = await stack.enter_async_context(serving)
            return Rig(process.url, process, http)

        yield launch
