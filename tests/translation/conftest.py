from itertools import permutations

import pytest

from tests.support.formats import FORMATS


@pytest.fixture(params=list(permutations(FORMATS, 2)), ids=lambda p: f"{p[0].name} to {p[1].name}")
def pair(request):
    """A client's format, and a target's that is another."""
    return request.param


@pytest.fixture
def only(start, a):
    """Starts the proxy with A as its one target, speaking one format as strictly as its vendor."""

    async def only(api, *, preset=None, **target):
        a.vendor = preset or ("anthropic" if api.name == "messages" else "openai")
        provider = {"api": api.name, "preset": preset}
        routes = [{"name": "main", "model": "*", "targets": [{"provider": "a", **target}]}]
        return await start(provider_a=provider, routes=routes)

    return only


@pytest.fixture
def sent(a):
    """Sends a request that must succeed. Gives the body that A got, and what was dropped."""

    async def sent(proxy, api, *turns, **fields):
        response = await proxy.post(api, *turns, stream=False, **fields)
        assert response.status == 200, await response.text()
        return a.requests[-1].json, response.headers.get("x-backstay-dropped", "")

    return sent
