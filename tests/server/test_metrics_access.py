import pytest

from proxy.config import ConfigError
from tests.support.rig import TOKEN

CLIENTS = {"secret-team": {"key": "team-key", "budget": {"usd": 7, "per": "day"}}}
PRICED = {"price": {"input": 1, "output": 1}}


async def get(proxy, path, token=None):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    async with proxy.http.get(proxy.url + path, headers=headers) as response:
        return response.status, await response.text()


@pytest.mark.parametrize("token", [None, "wrong", "team-key"])
async def test_no_open_path_names_a_client(start, token):
    proxy = await start(clients=CLIENTS, target_a=PRICED, target_b=PRICED)
    assert (await get(proxy, "/metrics", token))[0] == 401
    for path in ("/metrics", "/healthz", "/readyz", "/v1/models", "/console", "/admin/status"):
        assert "secret-team" not in (await get(proxy, path, token))[1]
    assert "secret-team" in (await get(proxy, "/metrics", TOKEN))[1]


async def test_the_metrics_token_reads_nothing_else(start):
    admin = {"token": TOKEN, "metrics_token": "scraper"}
    proxy = await start(clients={"team": {"key": "team-key"}}, admin=admin)
    for path, status in [("/metrics", 200), ("/admin/status", 401), ("/v1/models", 401)]:
        assert (await get(proxy, path, "scraper"))[0] == status


async def test_an_empty_metrics_token_opens_nothing(start):
    admin = {"token": TOKEN, "metrics_token": ""}
    proxy = await start(clients={"team": {"key": "team-key"}}, admin=admin)
    assert (await get(proxy, "/metrics"))[0] == 401


async def test_the_metrics_token_cannot_be_an_operators(start):
    with pytest.raises(ConfigError, match="give it its own"):
        await start(admin={"token": TOKEN, "metrics_token": TOKEN})
