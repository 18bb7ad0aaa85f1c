import pytest
from google import genai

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


LIMITS = {"context_window": 200_000, "max_output_tokens": 8000}
DESCRIBED = [
    {"name": "big", "model": "lab/big", "targets": [{"provider": "a", **LIMITS}]},
    {"model": "small", "targets": [{"provider": "b"}]},
]


@pytest.mark.parametrize(
    ("sdk", "names"),
    [(openai_client, LIMITS), (anthropic_client, ("max_input_tokens", "max_tokens"))],
)
async def test_a_model_is_described_with_its_limits(start, sdk, names):
    async with sdk((await start(routes=DESCRIBED)).url) as client:
        big, small = [each async for each in client.models.list()]
        assert await client.models.retrieve("lab/big") == big
    assert [getattr(big, name) for name in names] == [*LIMITS.values()]
    assert not any(getattr(small, name, None) for name in names)


async def test_only_a_model_that_the_client_may_use_is_described(start):
    proxy = await start(routes=DESCRIBED, clients={"x": {"key": "k", "routes": ["big"]}})
    for name, key, status in [("lab/big", "k", 200), ("lab/big", "", 401), ("small", "k", 404)]:
        response = await proxy.http.get(f"{proxy.url}/v1/models/{name}", headers={"api-key": key})
        assert response.status == status


@pytest.mark.parametrize("version", ["v1", "v1beta"])
async def test_googles_sdk_reads_the_models(start, version):
    options = {"base_url": (await start(routes=DESCRIBED)).url, "api_version": version}
    async with genai.Client(api_key="dummy", http_options=options).aio as client:
        big, small = [each async for each in await client.models.list()]
        assert await client.models.get(model=big.name) == big
        with pytest.raises(genai.errors.ClientError, match="404 NOT_FOUND"):
            await client.models.get(model="other")
    assert (big.input_token_limit, big.output_token_limit) == (*LIMITS.values(),)
    assert (big.name, small.name) == ("models/lab/big", "models/small")


@pytest.mark.parametrize("path", ["/v1beta/models", "/v1/models?key=k"])
async def test_a_gemini_caller_is_known_without_its_header(start, path):
    proxy = await start(routes=DESCRIBED)
    assert len((await (await proxy.http.get(proxy.url + path)).json())["models"]) == 2


@pytest.mark.parametrize("prefix", ["/openai/v1", "/openai/deployments/mine"])
async def test_azure_style_paths_serve_each_format(start, a, api, prefix):
    proxy = await start()
    url = proxy.url + prefix + api.path.removeprefix("/v1")
    assert (await proxy.http.post(url, json=api.body())).status == 200
    assert a.requests[0].model == ("mine" if "mine" in prefix else "m")
