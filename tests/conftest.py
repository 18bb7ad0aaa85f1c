import gc
import os
import sys
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings

from proxy.server.runtime import collect_rarely
from proxy.simulator import Simulator
from tests.support import clouds, oidc
from tests.support.formats import FORMATS
from tests.support.postgres import PostgresServer
from tests.support.rig import in_process, real_process
from tests.support.servers import RedisServer, free_port

collect_rarely()
clouds.isolate(Path(__file__).parent / "support")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

_HOOK_NUMBERS = count()

_SERVERS = {"a", "b", "aiohttp_server", "redis", "postgres"}
_SLOW = (
    *("agents/", "bench/", "cli/", "docs/", "e2e/", "fleet/", "fuzz/", "monitoring/", "soak/"),
    *("simulator/", "shell/test_limits.py", "transport/test_private_names.py"),
)
_MAIN_JOB = ("relay/test_sticky.py", "approvals/test_gate.py", "formats/test_toy.py")


def pytest_collection_finish():
    """Or a quarter of the time goes on searching the SDKs and the tests themselves for garbage."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The quick tier is what needs no server, and the proxy's main job through sockets."""
    for item in items:
        name = item.nodeid.removeprefix("tests/")
        needs_more = name.startswith(_SLOW) or not _SERVERS.isdisjoint(item.fixturenames)
        if name.startswith(_MAIN_JOB) or not needs_more:
            item.add_marker("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """Nothing goes to the developer's egress proxy, trace receiver or state folder."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("OTEL_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(params=FORMATS, ids=lambda each: each.name)
def api(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["streamed", "unstreamed"])
def stream(request):
    return request.param


@pytest.fixture
def unused_tcp_port():
    """pytest-asyncio's own may be given to another worker's server at any moment."""
    return free_port()


@pytest.fixture
async def a():
    """The primary."""
    async with Simulator("A").serving() as simulator:
        yield simulator


@pytest.fixture
async def b():
    """The fallback."""
    async with Simulator("B").serving() as simulator:
        yield simulator


@pytest.fixture
async def start(a, b, aiohttp_server):
    """Starts the proxy in this process, in front of A and B, with a clock that the test moves."""
    async with in_process(a, b, aiohttp_server) as starter:
        yield starter


@pytest.fixture
async def launch(a, b, tmp_path, request):
    """Like `start`, but runs `backstay serve`. The tests of the process itself start it cold."""
    cold = request.path.match("e2e/test_process.py")
    async with real_process(a, b, tmp_path, cold=cold) as starter:
        yield starter


@pytest.fixture
async def redis(tmp_path):
    async with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def _postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres(_postgres_server):
    """A real server, whose `url` leads to a new database."""
    _postgres_server.renew()
    return _postgres_server


@pytest.fixture(scope="session")
def idp(tmp_path_factory):
    """A real OpenID provider."""
    with oidc.running(tmp_path_factory.mktemp("oidc")) as provider:
        yield provider


@pytest.fixture
def python_hook(tmp_path, monkeypatch):
    """Saves a module's source beside the config, and returns the entry for its `hook`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def save(source, **settings):
        module = f"hook_{next(_HOOK_NUMBERS)}"
        (tmp_path / f"{module}.py").write_text(f"import asyncio, sys, threading\n{source}")
        return {"python": f"{module}:hook", **settings}

    return save
