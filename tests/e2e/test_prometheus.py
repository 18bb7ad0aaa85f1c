"""The shipped scrape config and dashboard, against a real Prometheus and the real process."""

import asyncio
import json
import math
import re
import socket
import subprocess
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path

import aiohttp
import pytest
from ruamel.yaml import YAML

from proxy.cli.demo.deployment import staying_config
from proxy.config import parse_config
from proxy.simulator import Answer, Call, Reply, Simulator, Status
from tests.support.process import running
from tests.support.programs import promtool, require

ROOT = Path(__file__).parents[2]
SCRAPE_CONFIG = ROOT / "config/prometheus.yml"
DASHBOARD = json.loads((ROOT / "grafana/dashboards/backstay.json").read_text(encoding="utf-8"))
ROUTE = "assistant"
POLL_SECONDS = 0.2
HOOK_SECRET = "whsec_" + "A" * 32
CLIENT = "team"
METRICS_TOKEN = "the-metrics-token"
VARIABLES = {"$route": ROUTE, "$client": CLIENT, "$__rate_interval": "1m", "$__range": "1m"}


class Traffic:
    """A proxy over two providers, and the requests that move each of its metrics."""

    def __init__(self, proxy, primary, http):
        self.proxy = proxy
        self._primary = primary
        self._http = http
        self._sessions = count()

    async def send_one_of_each(self):
        """A healthy answer, four rescues, a pinned request, a cancel and a withdrawn approval."""
        session = f"agent-{next(self._sessions)}"
        self._primary.script(Reply(), *[Status(503)] * 4)
        for _ in range(6):
            async with await self._ask(session) as response:
                await response.read()
        resolved = len(self.proxy.lines("approval.resolved"))
        (await self.hold_a_call()).close()
        await self.proxy.logged("approval.resolved", resolved + 1)

    async def hold_a_call(self):
        """Its stream stays in flight, and its approval pending, until it is closed."""
        held = len(self.proxy.lines("approval.requested"))
        self._primary.script(Reply(Answer(calls=[Call("refund", {})])))
        response = await self._ask("waiting")
        await self.proxy.logged("approval.requested", held + 1)
        return response

    async def _ask(self, session):
        body = {"model": "gpt", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
        return await self._http.post(
            f"{self.proxy.url}/v1/chat/completions",
            json={**body, "stream_options": {"include_usage": True}},
            headers={"x-backstay-session": session, "x-backstay-key": "team-key"},
            raise_for_status=True,
        )


class Prometheus:
    def __init__(self, url, http):
        self._url = url
        self._http = http

    async def get(self, path, params):
        async with self._http.get(f"{self._url}/api/v1/{path}", params=params) as response:
            assert response.status == 200, f"{params}: {await response.text()}"
            return (await response.json())["data"]

    async def has_data(self, query):
        """Zeros do not count, since most series start at zero before any traffic."""
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        found = await self.get("query", {"query": query})
        values = [float(series["value"][1]) for series in found["result"]]
        is_quiet = "1 - min" in query or "history_dropped" in query  # Nothing is down here.
        meant = bool(values) if is_quiet else any(values)
        return meant and all(map(math.isfinite, values))


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
async def traffic(tmp_path, http):
    async with Simulator("primary").serving() as primary, Simulator("spare").serving() as spare:
        price = {"input": 1, "output": 1}
        targets = [{"provider": name, "price": price} for name in ("primary", "spare")]
        config = {
            "providers": {each.name: {"base_url": each.url} for each in (primary, spare)},
            "routes": [{"name": ROUTE, "model": "*", "targets": targets}],
            "clients": {CLIENT: {"key": "team-key", "budget": {"usd": 10, "per": "month"}}},
            "admin": {"metrics_token": METRICS_TOKEN},
            "retry": {"attempts": 1},
            "approvals": {"rules": [{"name": "refunds", "tool": "refund"}]},
            # The simulator has no such path, so each event is dropped.
            "hooks": [{"webhook": f"{spare.url}/hook", "secret": HOOK_SECRET}],
        }
        async with running(config, tmp_path) as proxy:
            yield Traffic(proxy, primary, http)


@asynccontextmanager
async def scraping(proxy, folder, http, token=METRICS_TOKEN):
    config = read_yaml(SCRAPE_CONFIG)
    if token:
        (folder / "token").write_text(token)
        config["scrape_configs"][0]["authorization"] = {"credentials_file": "token"}
    config["rule_files"] = [str(SCRAPE_CONFIG.with_name(each)) for each in config["rule_files"]]
    config["global"]["scrape_interval"] = "200ms"
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [proxy.removeprefix("http://")]
    (folder / "prometheus.yml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    child = await asyncio.create_subprocess_exec(
        require("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address={address}",
        stderr=subprocess.PIPE,
    )
    try:
        log = b""
        while b"ready to receive web requests" not in log:
            line = await child.stderr.readline()
            assert line, f"Prometheus exited:\n{log.decode()}"
            log += line
        yield Prometheus(f"http://{address}", http)
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.communicate()


def read_yaml(path):
    return YAML(typ="safe").load(path)


def panel_queries(panels):
    for panel in panels:
        yield from (target["expr"] for target in panel.get("targets", ()))
        yield from panel_queries(panel.get("panels", ()))


async def test_every_query_of_the_dashboard_has_data(traffic, tmp_path, http):
    empty = list(panel_queries(DASHBOARD["panels"]))
    assert empty
    async with (
        await traffic.hold_a_call(),
        scraping(traffic.proxy.url, tmp_path, http) as prometheus,
    ):
        # A rate needs traffic between two scrapes, and the first comes some seconds after start-up.
        with suppress(TimeoutError):
            async with asyncio.timeout(60):
                while empty:
                    await traffic.send_one_of_each()
                    empty = [query for query in empty if not await prometheus.has_data(query)]
                    await asyncio.sleep(POLL_SECONDS)
        assert not empty

        _source, *variables = DASHBOARD["templating"]["list"]
        for variable, value in zip(variables, (ROUTE, CLIENT), strict=True):
            metric, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            assert await prometheus.get(f"label/{label}/values", {"match[]": metric}) == [value]

        watched = re.findall(r"backstay_\w+", SCRAPE_CONFIG.with_name("alerts.yml").read_text())
        assert {*watched} <= {*await prometheus.get("label/__name__/values", {})}


async def test_with_no_clients_the_scrape_config_needs_no_token(launch, tmp_path, http):
    proxy = await launch()
    async with scraping(proxy.url, tmp_path, http, token=None) as prometheus, asyncio.timeout(60):
        while not await prometheus.has_data("backstay_store_up"):  # noqa: ASYNC110
            await asyncio.sleep(POLL_SECONDS)


async def test_the_scrape_config_reads_the_demo(start, http):
    urls = dict.fromkeys(("primary", "fallback", "local"), "http://127.0.0.1:9")
    demo = staying_config(urls, "the-admin-token", "the-console-token")
    proxy = await start(clients={CLIENT: {"key": "team-key"}}, admin=demo["admin"])
    token = read_yaml(SCRAPE_CONFIG)["scrape_configs"][0]["authorization"]["credentials"]
    async with http.get(f"{proxy.url}/metrics", headers={"authorization": f"Bearer {token}"}) as it:
        assert it.status == 200


async def test_promtool_accepts_the_metrics(traffic, http):
    await traffic.send_one_of_each()
    url, headers = f"{traffic.proxy.url}/metrics", {"authorization": f"Bearer {METRICS_TOKEN}"}
    async with http.get(url, headers=headers, raise_for_status=True) as response:
        metrics = await response.read()
    assert b"backstay_time_to_first_token_seconds_bucket{" in metrics
    promtool("check", "metrics", stdin=metrics)


def test_promtool_accepts_the_scrape_config():
    promtool("check", "config", SCRAPE_CONFIG)


def test_the_shipped_files_agree_on_address_and_interval():
    scrape = read_yaml(SCRAPE_CONFIG)
    (source,) = read_yaml(ROOT / "grafana/provisioning/datasources/prometheus.yml")["datasources"]
    defaults = parse_config(
        {
            "providers": {"ollama": {}},
            "routes": [{"model": "*", "targets": [{"provider": "ollama"}]}],
        }
    )
    assert scrape["scrape_configs"][0]["static_configs"][0]["targets"] == [str(defaults.listen)]
    assert source["jsonData"]["timeInterval"] == scrape["global"]["scrape_interval"]
