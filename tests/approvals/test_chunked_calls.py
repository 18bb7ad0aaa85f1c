"""However a provider cuts its calls, the gate judges just those that the client assembles."""

import pytest

from proxy.simulator import Raw
from tests.formats.test_chunking import case
from tests.support.formats import CHAT, FORMATS

RULES = [{"name": "no-nesting", "tool": "run_it", "match": "^(not|deep|open)$", "action": "deny"}]


def is_denied(call):
    return call.name == "run_it" and call.arguments not in ({}, {"n": 1})


@pytest.mark.parametrize("provider", FORMATS, ids=lambda each: f"from {each.name}")
async def test_each_call_is_denied_once_or_arrives_once(start, a, api, provider):
    proxy = await start(provider_a={"api": provider.name}, approvals={"rules": RULES})
    async with api.client(proxy.url) as client:
        for seed in range(40 if provider is CHAT else 10):
            habits, calls, stream = case(seed, provider)
            a.script(Raw([b"".join(stream)]))
            said = api.read(await api.call(client, True, api.body()))
            allowed = [(it.name, it.arguments) for it in calls if not is_denied(it)]
            assert [it[1:] for it in said.calls] == allowed, (seed, habits)
            assert said.text.count("was denied") == len(calls) - len(allowed), (seed, habits)
