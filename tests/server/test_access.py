import hashlib

import pytest

from proxy.simulator import Status
from tests.support.formats import CHAT, SDK_ERRORS
from tests.support.rig import FROM_A, FROM_B, KEY_B

CLIENTS = {
    "red": {"key": "red-key"},
    "blue": {"key_sha256": hashlib.sha256(b"blue-key").hexdigest()},
}
FORWARDING = {"forward_auth": True, "api_key": None}
APP = "https://app.example"


async def test_a_client_key_is_needed_and_never_forwarded(start, a, api):
    proxy = await start(clients=CLIENTS)
    with pytest.raises(SDK_ERRORS) as raised:
        await proxy.ask(api, key="green-key")
    assert (raised.value.status_code, a.requests) == (401, [])
    assert (await proxy.post(api)).status == 401
    assert (await proxy.ask(api, key="blue-key"))["session"] == "blue:s"
    assert (await proxy.post(api, headers={"x-api-key": "red-key"})).status == 200
    assert "-key'" not in str([list(seen.headers.values()) for seen in a.requests])


async def test_one_client_cannot_reach_anothers_session(start, a):
    proxy = await start(clients=CLIENTS, sticky={"threshold": 1})
    a.script(Status(503))
    await proxy.ask(CHAT, key="red-key")
    assert (await proxy.ask(CHAT, key="red-key"))["routing"] == "pinned"
    for session in ("s", "red:s"):
        assert (await proxy.ask(CHAT, key="blue-key", session=session))["routing"] == "primary"


async def test_a_client_may_use_only_its_routes(start, api):
    routes = [{"model": name, "targets": [{"provider": "a"}]} for name in ("m", "dear")]
    proxy = await start(routes=routes, clients={"red": {"key": "red-key", "routes": ["m"]}})
    assert (await proxy.ask(api, key="red-key")).text == FROM_A
    with pytest.raises(SDK_ERRORS, match="may not use the route") as raised:
        await proxy.ask(api, key="red-key", model="dear")
    assert raised.value.status_code == 403


async def test_the_callers_own_key_goes_only_to_the_provider_that_forwards(start, a, b):
    a.script(Status(503))
    proxy = await start(provider_a=FORWARDING, clients=CLIENTS)
    said = await proxy.ask(CHAT, key="my-own", headers={"x-backstay-key": "red-key"})
    assert said.text == FROM_B
    assert a.requests[0].headers["authorization"] == "Bearer my-own"
    assert b.requests[0].headers["authorization"] == f"Bearer {KEY_B}"
    assert "x-backstay-key" not in a.requests[0].headers


async def test_a_client_key_is_not_mistaken_for_the_callers_own(start, a):
    proxy = await start(provider_a=FORWARDING, clients=CLIENTS)
    await proxy.ask(CHAT, key="red-key", headers={"x-backstay-key": "red-key"})
    assert "authorization" not in a.requests[0].headers


@pytest.mark.parametrize("status", [401, 403])
async def test_a_refusal_of_the_callers_own_key_goes_back_to_them(start, a, b, api, status):
    a.script(Status(status))
    response = await (await start(provider_a=FORWARDING)).post(api)
    assert (response.status, b.requests) == (status, [])


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "evil.example"}, 403),
        ({"host": "127.0.0.1.evil.example:8787"}, 403),
        ({"host": "evil.example", "origin": "http://evil.example"}, 403),
        ({"origin": "https://evil.example"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "LOCALHOST:9", "origin": "http://localhost:9"}, 200),
        ({"host": "[::1]:8787"}, 200),
        ({"origin": APP}, 200),
    ],
)
async def test_a_web_page_cannot_spend_the_operators_keys(start, a, headers, status):
    response = await (await start(allowed_origins=[APP])).post(CHAT, headers=headers)
    assert (response.status, len(a.requests)) == (status, status == 200)


async def test_with_client_keys_any_host_will_do(start):
    headers = {"host": "gateway.example", "x-api-key": "red-key"}
    assert (await (await start(clients=CLIENTS)).post(CHAT, headers=headers)).status == 200


async def test_an_allowed_origin_gets_cors(start, stream):
    proxy = await start(allowed_origins=[APP], clients=CLIENTS)
    asking = {"origin": APP, "access-control-request-headers": "x-api-key"}
    preflight = await proxy.http.options(proxy.url + CHAT.path, headers=asking)
    assert (preflight.status, preflight.headers["access-control-allow-headers"]) == (
        204,
        "x-api-key",
    )

    response = await proxy.post(
        CHAT, stream=stream, headers={"origin": APP, "x-api-key": "red-key"}
    )
    assert response.headers["access-control-allow-origin"] == APP
    assert "x-backstay-target" in response.headers["access-control-expose-headers"]
    other = await proxy.http.options(proxy.url + CHAT.path, headers={"origin": "https://x.example"})
    assert "access-control-allow-origin" not in other.headers
