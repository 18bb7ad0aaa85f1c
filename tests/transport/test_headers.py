import pytest

from proxy.config import ConfigError
from proxy.simulator import Raw, Status
from tests.support.formats import CHAT, DONE, MESSAGES, chunk, event
from tests.support.rig import KEY_A


async def test_a_provider_gets_its_own_key_and_nothing_of_the_callers(start, a, api):
    private = {"cookie": "id=1", "x-api-key": "mine", "openai-organization": "mine", "x-y": "mine"}
    await (await start()).ask(api, key="mine", headers=private)
    sent = a.requests[0].headers
    assert KEY_A in sent["x-api-key" if api is MESSAGES else "authorization"]
    assert not {"cookie", "x-backstay-session"} & {name.lower() for name in sent}
    assert "mine" not in " ".join(sent.values())


async def test_a_formats_own_headers_are_passed_on_and_betas_are_added_up(start, a):
    proxy = await start(provider_a={"headers": {"anthropic-beta": "one,two"}})
    headers = {"anthropic-version": "2026-10-21", "anthropic-beta": "two, three"}
    await proxy.http.post(
        f"{proxy.url}/v1/messages?beta=true&x=1", json=MESSAGES.body(), headers=headers
    )
    await proxy.text(MESSAGES)
    first, second = a.requests
    assert (first.headers["anthropic-beta"], first.query) == ("one,two,three", {"beta": "true"})
    assert first.headers["anthropic-version"] == "2026-10-21"
    assert second.headers["anthropic-version"] == "2023-06-01"


async def test_the_request_id_and_rate_limits_come_back_but_no_cookie(start, a):
    headers = {"x-request-id": "r1", "x-ratelimit-remaining-tokens": "5", "set-cookie": "id=1"}
    a.script(Raw([chunk({"content": "Hi"}, "stop"), DONE], headers=headers))
    proxy = await start(provider_a={"base_url": a.url.replace("127.0.0.1", "localhost")})
    got = (await proxy.post(CHAT)).headers
    assert [got.get(name) for name in headers] == ["r1", "5", None]
    await proxy.text(CHAT)
    assert "cookie" not in a.requests[1].headers


async def test_azure_gets_its_header_and_its_query(start, a):
    url = f"{a.url}/openai/deployments/d/chat/completions?api-version=2026-10-21"
    await (await start(provider_a={"preset": "azure", "api": "chat", "base_url": url})).ask(CHAT)
    seen = a.requests[0]
    assert seen.path == "/openai/deployments/d/chat/completions"
    assert (seen.query, seen.headers["api-key"]) == ({"api-version": "2026-10-21"}, KEY_A)
    assert "authorization" not in seen.headers


async def test_a_key_file_is_read_again_when_it_changes(start, a, tmp_path):
    file = tmp_path / "key"
    file.write_text("first\n")
    proxy = await start(provider_a={"api_key": None, "api_key_file": str(file)})
    for change in (lambda: None, lambda: file.write_text("second"), file.unlink):
        change()
        await proxy.text(CHAT)
    assert [seen.headers["authorization"][7:] for seen in a.requests] == [
        "first",
        "second",
        "second",
    ]


ECHO = {"error": {"message": f"Bad key {KEY_A}, that is sk-alph******6789; sig=query-secret"}}


@pytest.mark.parametrize("step", [Status(400, ECHO), Status(401, ECHO), Raw([event(ECHO)])])
async def test_a_key_that_a_provider_echoes_is_redacted(start, a, b, api, step):
    a.script(step)
    b.script(Status(503))
    proxy = await start(provider_a={"query": {"sig": "query-secret"}})
    seen = await proxy.text(api) + str(await proxy.turn())
    assert "Bad key [redacted]" in seen
    assert not any(secret in seen for secret in ("sk-alph", "6789;", "query-secret"))


async def test_a_credential_in_an_echoed_url_is_redacted(start, a):
    a.script(Status(404, "No route for /v1/x?sig=SEC%2BRET/abc%3D%3D"))
    proxy = await start(provider_a={"query": {"sig": "SEC+RET/abc=="}})
    assert "sig=[redacted]" in await proxy.text(CHAT)


async def test_a_key_that_is_a_plain_word_does_not_change_a_failures_kind(start, a):
    a.script(Status(400, {"error": {"message": "The input token count exceeds the maximum"}}))
    proxy = await start(provider_a={"api_key": "token"})
    assert (await proxy.ask(CHAT))["routing"] == "diverted"


async def test_listed_headers_are_passed_on_to_that_provider_alone(start, a, b, api):
    a.script(Status(503))
    settings = {"forward_headers": ["X-Tenant", "x-trace-*", "x-team"], "headers": {"x-team": "us"}}
    asked = {"x-tenant": "t", "X-Trace-Id": "1", "x-team": "them", "x-other": "o"}
    await (await start(provider_a=settings)).ask(api, headers=asked)
    assert [a.requests[0].headers.get(name) for name in asked] == ["t", "1", "us", None]
    assert not any(name in b.requests[0].headers for name in asked)


async def test_no_glob_passes_on_a_credential_or_a_cookie(start, a):
    private = ["authorization", "x-api-key", "cookie", "x-amz-security-token", "x-backstay-key"]
    asked = dict.fromkeys([*private, "openai-organization", "x-own", "host"], "localhost")
    provider = {"forward_headers": ["*", "x-cache-key"], "auth_header": "x-own"}
    proxy = await start(provider_a=provider)
    await proxy.text(CHAT, headers={**asked, "x-y": "z", "x-cache-key": "k"})
    sent = a.requests[0].headers
    assert (sent["x-y"], sent["x-cache-key"], sent["x-own"]) == ("z", "k", KEY_A)
    assert "localhost" not in sent.values()
    assert "x-backstay-session" not in sent


@pytest.mark.parametrize("name", ["Authorization", "cookie", "x-own", "host", "x-a, x-b"])
async def test_a_header_that_cannot_be_passed_on_is_refused(start, name):
    with pytest.raises(ConfigError, match="forward_headers"):
        await start(provider_a={"forward_headers": [name], "auth_header": "x-own"})
