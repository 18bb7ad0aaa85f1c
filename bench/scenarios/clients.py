"""What a request costs as clients and keys are added."""

import json
import time
from dataclasses import replace

from bench.gateways import KEYED, Gateway
from bench.rig import Rig
from bench.scenarios import requests
from bench.scenarios.base import Scenario
from proxy.config import parse_config
from proxy.config.keys import digest_of, new_key
from proxy.config.load import STAND_IN
from proxy.store import build_store
from proxy.store.records import ClientEntry, StoredClient, StoredKey
from proxy.telemetry.events import Bus

_AT_ONCE = 500


def many(most: int, *, beside: int, target: float) -> Scenario:
    """On Redis, so that its sync counts too. Each client has a key and a limit."""
    usual = requests.per_request(1, turns=30, stream=False, named=True, target=target)
    sizes = {replace(KEYED, name=f"{size:,} clients"): size for size in (beside, most)}
    filled: set[Gateway] = set()

    async def measure(rig: Rig) -> float:
        if rig.kind not in filled:
            filled.add(rig.kind)
            rig.client.headers["x-backstay-key"] = await _fill(rig, sizes[rig.kind])
            await rig.gateway.settled_cpu()
        return await usual.measure(rig)

    title = "Keys made at run time: CPU per 1 KB request"
    return replace(usual, title=title, measure=measure, gateways=tuple(sizes), at_once=True)


async def _fill(rig: Rig, size: int) -> str:
    """As another replica would, but in batches. Returns the last key."""
    entries: list[ClientEntry] = []
    for number in range(size):
        name, key = f"team-{number}", new_key()
        settings = json.dumps({"limits": {"concurrent": 1000 + number}})
        entries.append(StoredClient(name, name, 1, settings))
        entries.append(StoredKey(name, name, name, digest_of(key), time.time(), "bench", None))
    assert rig.gateway.store
    config = parse_config({**STAND_IN, "state": f"redis://127.0.0.1:{rig.gateway.store.port}"})
    store = build_store(config, Bus(), time.time)
    await store.open()
    try:
        for start in range(0, len(entries), _AT_ONCE):
            await store.client_records.save(entries[start : start + _AT_ONCE])
    finally:
        await store.close()
    return key
