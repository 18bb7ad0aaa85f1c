import os
from contextlib import asynccontextmanager

import pytest

from proxy.config import parse_config
from proxy.store import build_store
from proxy.telemetry.events import Bus
from tests.support.rig import TOKEN, FakeClock
from tests.support.servers import RedisServer, redis_cluster

FREE = {"price": {"request": 0}}


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def state(tmp_path):
    return tmp_path / "new folder" / "state?.db"


@pytest.fixture(params=["memory", "sqlite", "redis"])
async def any_state(request, tmp_path):
    """With TEST_REDIS_CLUSTER set, each test has a cluster of its own in place of one server."""
    if request.param != "redis":
        yield "memory" if request.param == "memory" else tmp_path / "state.db"
    elif os.environ.get("TEST_REDIS_CLUSTER"):
        async with redis_cluster(tmp_path) as nodes:
            yield nodes[0].url
    else:
        async with RedisServer(tmp_path) as server:
            yield server.url


@pytest.fixture
def opened(state, clock):
    @asynccontextmanager
    async def open_store(targets="ab", **settings):
        config = {
            "providers": {name: {"base_url": "127.0.0.1:1"} for name in targets},
            "routes": [
                {"model": "main", "targets": [{"provider": name, **FREE} for name in targets]}
            ],
            "state": str(state),
            "admin": {"token": TOKEN},
            **settings,
        }
        store = build_store(parse_config(config), Bus(), clock)
        await store.open()
        try:
            yield store
        finally:
            await store.close()

    return open_store
