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
