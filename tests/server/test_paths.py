import pytest

from tests.support.formats import anthropic_client, openai_client


@pytest.mark.parametrize("prefix", ["", "/v1", "/v1/v1"])
async def test_a_base_url_works_however_it_is_set(start, a, api, prefix):
    proxy = await start()
    url = proxy.url + prefix + api.path.removeprefix("/v1")
    assert (await proxy.http.post(url, json=api.body())).status == 200
    assert a.requests[0].path == api.path


@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", "/v1/files"), ("GET", "/v1/responses/r1"), ("POST", "/v1/messages/batches")],
)
async def test_the_providers_other_apis_are_out_of_reach(start, a, method, path):
    proxy = await start()
    response = await proxy.http.request(method, proxy.url + path, json={"model": "m"})
    assert (response.status, a.requests) == (404, [])
    assert path in (await response.json())["error"]["message"]


async def test_a_websocket_upgrade_is_a_426(start):
    proxy = await start()
    headers = {"connection": "upgrade", "upgrade": "websocket"}
    assert (await proxy.http.get(f"{proxy.url}/v1/responses", headers=headers)).status == 426


ROUTES = [
    {"model": ["exact", "big-*"], "targets": [{"provider": "a"}]},
    {"model": "small-*", "targets": [{"provider": "b"}, {"provider": "a"}]},
]


@pytest.mark.parametrize("sdk", [openai_client, anthropic_client])
async def test_both_sdks_list_the_models_and_the_primary_is_asked_once(start, a, b, sdk):
    a.models, b.models = ["big-1", "small-9", "other"], ["small-1"]
    async with sdk((await start(routes=ROUTES)).url) as client:
        for _ in range(2):
            assert [each.id async for each in client.models.list()] == ["exact", "big-1", "small-1"]
    assert (len(a.listings), len(b.listings)) == (1, 1)


async def test_a_primary_that_does_not_answer_is_left_out(start, b, unused_tcp_port):
    b.models = ["small-1"]
    proxy = await start(routes=ROUTES, provider_a={"base_url": f"127.0.0.1:{unused_tcp_port}"})
    listing = await (await proxy.http.get(f"{proxy.url}/v1/models")).json()
    assert [each["id"] for each in listing["data"]] == ["exact", "small-1"]


async def test_a_client_sees_only_the_models_of_its_routes(start, a):
    proxy = await start(routes=ROUTES, clients={"x": {"key": "k", "routes": ["exact"]}})
    assert (await proxy.http.get(f"{proxy.url}/v1/models")).status == 401
    response = await proxy.http.get(f"{proxy.url}/v1/models", headers={"x-api-key": "k"})
    assert [each["id"] for each in (await response.json())["data"]] == ["exact"]
