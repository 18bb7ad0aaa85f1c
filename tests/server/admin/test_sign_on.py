import json
from contextlib import suppress

import aiohttp
import pytest

from proxy.config import ConfigError, parse_config, warnings
from tests.support.oidc import SECRET, Provider, finish
from tests.support.rig import config_for
from tests.support.servers import free_port


async def whoami(proxy, headers):
    async with proxy.admin("GET", "whoami", headers=headers) as response:
        body = await response.json()
    return body["error"]["code"] if "error" in body else (body["name"], body["role"])


async def ends(stream):
    with suppress(aiohttp.ClientPayloadError):
        await stream.read()


async def test_groups_give_the_highest_role_under_a_name_that_no_token_has(start, idp):
    proxy = await start(admin=idp.admin())
    for person, expected in {
        "admin": ("oidc:admin@example.com", "admin"),
        "in-userinfo": ("oidc:in-userinfo@example.com", "approver"),
        "timeout": ("oidc:timeout", "viewer"),  # Its address is not verified.
    }.items():
        assert await whoami(proxy, await idp.sign_on(proxy, person)) == expected
        await idp.tell("rotate")


async def test_whatever_is_wrong_gets_no_token_and_is_told_why(start, idp):
    proxy, secrets = await start(admin=idp.admin()), [SECRET]
    used = await idp.answer(proxy, "admin")
    secrets.append((await finish(proxy, used))[1]["token"])
    another = await idp.answer(proxy, "admin")
    for person, changes, why in [
        ("wrong-iss", {}, "ID token comes from another issuer"),
        ("wrong-aud", {}, "another audience"),
        ("wrong-aud-with-azp", {}, "another audience"),
        ("wrong-nonce", {}, "nonce is wrong"),
        ("wrong-exp", {}, "has expired"),
        ("wrong-signature", {}, "no signature"),
        ("outsider", {}, "none of your groups (sales)"),
        ("groupless", {}, "no groups for you in the claim “groups”"),
        ("admin", {"state": another["state"]}, "state is wrong"),
        ("admin", {"attempt": ""}, "state is wrong"),
        ("admin", {"iss": "https://other.example"}, "answer comes from another issuer"),
        ("admin", {"code": another["code"]}, "invalid_grant"),  # PKCE ties it to its own tab.
        ("admin", used, "invalid_grant"),
        ("admin", {"error": "access_denied"}, "The provider refused: access_denied"),
    ]:
        answer = await idp.answer(proxy, person) | changes
        status, body = await finish(proxy, answer)
        assert (status, body["error"]["code"]) == (403, "sign_on_refused"), body
        assert why in body["error"]["message"]
        secrets.append(answer["code"])
    proxy.clock.now += 16 * 60
    assert "took too long" in (await finish(proxy, another))[1]["error"]["message"]
    assert [it["status"] for it in proxy.lines("admin.action")] == [200, 403, 403]
    logged = json.dumps(proxy.lines("admin.action") + proxy.lines("admin.sign_on_failed"))
    assert not [it for it in (*secrets, "eyJ") if it in logged]


async def test_a_provider_that_is_down_or_set_up_wrong_is_named_and_tokens_work(start, idp):
    down = await start(admin=Provider(free_port()).admin())
    body = {"address": f"{down.url}/console"}
    async with down.http.post(f"{down.url}/console/sign-on/start", json=body) as response:
        assert response.status == 503
        assert "connection refused" in await response.text()
    assert (await down.get("whoami"))["role"] == "admin"
    wrong = await start(admin=idp.admin(client_secret="another-secret"))
    _, body = await finish(wrong, await idp.answer(wrong, "admin"))
    assert "Check client_id and client_secret" in body["error"]["message"]


async def test_a_sign_on_and_its_stream_end_on_time(start, idp):
    proxy = await start(admin=idp.admin(expires_after="1h"))
    person = await idp.sign_on(proxy, "viewer")
    async with proxy.admin("GET", "events", headers=person) as stream:
        proxy.clock.now += 3599
        assert await whoami(proxy, person) == ("oidc:viewer@example.com", "viewer")
        proxy.clock.now += 1
        assert await whoami(proxy, person) == "signed_out"
        await ends(stream)


async def test_replicas_share_a_sign_on_from_its_start_to_its_end(start, idp, redis):
    one, two = [await start(admin=idp.admin(), state=redis.url) for _ in range(2)]
    token = (await finish(two, await idp.answer(one, "admin")))[1]["token"]
    person = {"authorization": f"Bearer {token}"}
    assert await whoami(one, person) == ("oidc:admin@example.com", "admin")
    assert token.encode() not in b"".join(await redis.ask("KEYS", "*"))
    async with one.admin("GET", "events", headers=person) as stream:
        assert (await two.admin("POST", "sign-out", headers=person)).status == 200
        assert await whoami(one, person) == await whoami(two, person) == "signed_out"
        await ends(stream)
    person = await idp.sign_on(one, "admin")
    await redis.kill()
    assert await whoami(one, person) == "store_unavailable"
    assert (await one.get("whoami"))["role"] == "admin"


async def test_a_reload_of_roles_applies_to_those_signed_in(launch, idp, tmp_path):
    proxy = await launch(admin=idp.admin())
    viewer, admin = [await idp.sign_on(proxy, it) for it in ("viewer", "admin")]
    (path,) = tmp_path.glob("*.yaml")
    path.write_text(
        path.read_text().replace('"staff"', '"gone"').replace('m": "admin', 'm": "viewer')
    )
    assert (await proxy.admin("POST", "reload", headers=admin)).status == 200
    assert await whoami(proxy, admin) == ("oidc:admin@example.com", "viewer")
    assert await whoami(proxy, viewer) == "signed_out"
    audit = (await proxy.get("audit?type=admin.action"))["data"]
    assert json.dumps(audit).count('"oidc:admin@example.com"') >= 2


async def test_only_the_console_takes_the_name_in_public_url(start, idp):
    proxy = await start(admin=idp.admin(), public_url="https://llm.example.com/team")
    for path, headers, status in [
        ("console/sign-on", {"host": "llm.example.com"}, 200),
        ("console/sign-on", {"host": "llm.example.com", "origin": "https://llm.example.com"}, 200),
        ("console/sign-on", {"host": "llm.example.com", "origin": "https://other.example"}, 403),
        ("console/sign-on", {"host": "other.example"}, 403),
        ("admin/status", {"host": "llm.example.com"}, 401),
        ("v1/models", {"host": "llm.example.com"}, 403),
    ]:
        async with proxy.http.get(f"{proxy.url}/{path}", headers=headers) as response:
            assert response.status == status, (path, headers)


def test_a_config_that_would_be_unsafe_is_refused():
    model = Provider(1)
    person = {"tokens": {"oidc:someone": {"token": "another-token", "role": "admin"}}}
    for admin, why in [
        (model.admin(issuer="http://id.example.com"), "in the clear"),
        (model.admin(roles={}), "is empty"),
        (model.admin() | person, "as the names of people do"),
    ]:
        with pytest.raises(ConfigError, match=why):
            parse_config(config_for(model, model, admin=admin))


def test_public_url_has_a_use_with_sign_on_and_no_messages():
    model = Provider(1)
    config = config_for(model, model, public_url="https://llm.example.com")
    assert "public_url is only for" in warnings(parse_config(config))[0]
    assert warnings(parse_config(config | {"admin": model.admin()})) == []
