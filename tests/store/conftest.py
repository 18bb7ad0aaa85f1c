from contextlib import asynccontextmanager

import pytest

from proxy.config import parse_config
from proxy.store import build_store
from proxy.telemetry.events import Bus
from tests.support.rig import FakeClock


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def state(tmp_path):
    return tmp_path / "new folder" / "state?.db"


@pytest.fixture
def opened(state, clock):
    @asynccontextmanager
    async def open_store(targets="ab", **settings):
        config = {
            "providers": {name: {"base_url": "127.0.0.1:1"} for name in targets},
            "routes": [{"model": "main", "targets": [{"provider": name} for name in targets]}],
            "state": str(state),
            **settings,
        }
        store = build_store(parse_config(config), Bus(), clock)
        await store.open()
        try:
            yield store
        finally:
            await store.close()

    return open_store
