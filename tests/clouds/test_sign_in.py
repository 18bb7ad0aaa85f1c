"""Credentials are fetched once, renewed in time, and never shown."""

import asyncio
import json
import sys

import psutil
import pytest

from proxy.config import parse_config
from proxy.simulator import Status
from proxy.transport.auth import cache
from proxy.transport.probe import probe_all
from tests.clouds.test_claude import MODEL, b_first
from tests.support import sign_in
from tests.support.formats import CHAT, MESSAGES
from tests.support.rig import FROM_A, FROM_B, config_for, results


def command(source, **more):
    return {"api_key": None, "api_key_command": [sys.executable, "-c", source], **more}


async def test_a_thousand_requests_at_once_cause_one_fetch(start, b, vertex):
    proxy = await start(provider_b=vertex, route=b_first())
    texts = await asyncio.gather(
        *(proxy.text(MESSAGES, model=MODEL, stream=False) for _ in range(1000))
    )
    assert all(FROM_B in text for text in texts)
    assert len(b.sign_ins) == 1


async def test_a_token_is_renewed_before_it_lapses(start, b, vertex):
    b.token_lifetime = 1000
    proxy = await start(provider_b=vertex, route=b_first())
    await proxy.ask(MESSAGES, model=MODEL)
    proxy.clock.now += 900
    await proxy.ask(MESSAGES, model=MODEL)
    assert len({it.headers["authorization"] for it in b.requests}) == 1  # Nobody waited.
    await b.until(lambda: len(b.sign_ins) == 2)


@pytest.mark.parametrize("way", ["google", "role", "entra"])
async def test_a_revoked_credential_is_replaced_unseen(start, b, monkeypatch, tmp_path, way):
    async with sign_in.azure(b, monkeypatch, tmp_path):
        provider = {"api_key": None, "auth": "entra"}
        if way == "google":
            sign_in.google(b, monkeypatch, tmp_path)
            provider = {"api_key": None, "preset": "vertex", "api": "messages"}
        elif way == "role":
            b.checks_tokens = False
            sign_in.aws(b, monkeypatch)
            monkeypatch.setenv("AWS_ENDPOINT_URL_STS", b.url)
            role = "arn:aws:iam::123456789012:role/simulated"
            provider = {"api_key": None, "preset": "bedrock", "api": "messages", "role_arn": role}
        proxy = await start(provider_b=provider, route=b_first())
        for _ in range(2):
            said = await proxy.ask(MESSAGES, model=MODEL)
            assert (said.text, said["attempts"]) == (FROM_B, "1")
            b.revoke()
    assert len(b.requests) == 3


async def test_credentials_that_are_always_refused_are_not_fetched_for_each_request(
    start, b, vertex
):
    b.script(Status(401), repeat=True)
    proxy = await start(provider_b=vertex, route=b_first(), breaker=None)
    for _ in range(5):
        assert (await proxy.ask(MESSAGES, model=MODEL)).text == FROM_A
    assert len(b.sign_ins) == 2


async def test_a_reload_keeps_the_token(launch, b, vertex):
    proxy = await launch(provider_b=vertex, route=b_first())
    for _ in range(2):
        assert (await proxy.ask(MESSAGES, model=MODEL)).text == FROM_B
        async with proxy.admin("POST", "reload") as response:
            assert response.status == 200
    assert len(b.sign_ins) == 1


async def test_a_refusal_that_quotes_the_signed_request_gives_none_of_it_away(
    start, b, bedrock, monkeypatch
):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "IQoJb3JpZ2lu/plain+words")
    proxy = await start(provider_b=bedrock, route={"targets": [{"provider": "b"}]})
    shown = await proxy.text(MESSAGES, model=MODEL) + json.dumps(await proxy.turn())
    assert "x-amz-security-token" in shown
    signature = b.requests[0].headers["authorization"].rpartition("=")[2]
    assert not any(each in shown for each in ("IQoJb3JpZ2lu", signature, sign_in.KEY_ID))


async def test_a_commands_key_lasts_for_its_ttl(start, a, tmp_path):
    (file := tmp_path / "key").write_text("first\r\n")
    proxy = await start(provider_a=command(f"print(open({str(file)!r}).read())", api_key_ttl="1m"))
    for seconds in (0, 40, 21):
        proxy.clock.now += seconds
        await proxy.ask(CHAT)
        file.write_text("second")
    assert [it.headers["authorization"][7:] for it in a.requests] == ["first", "first", "second"]


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("import sys; print('hunter2'); sys.exit('hunter2')", "exited with 1"),
        ("", "the key is empty"),
        ("print('hunter2\\nhunter2')", "holds a line break"),
        ("while True: print('hunter2')", "printed over"),
    ],
)
async def test_a_command_that_fails_fails_its_target_alone(start, a, source, why):
    proxy = await start(provider_a=command(source))
    assert (await proxy.ask(CHAT)).text == FROM_B
    turn = await proxy.turn()
    assert results(turn) == [("a", "account"), ("b", "ok")]
    assert why in turn["attempts"][0]["error"]
    assert "hunter2" not in str([turn, proxy.lines("sign_in.failed")])


async def test_a_command_that_hangs_is_killed(start, monkeypatch):
    monkeypatch.setattr(cache, "LONGEST_FETCH", 0.3)
    proxy = await start(provider_a=command("import signal; signal.pause()"))
    assert (await proxy.ask(CHAT)).text == FROM_B
    assert "no credentials came within" in (await proxy.turn())["attempts"][0]["error"]
    left = [it for it in psutil.Process().children() if "signal.pause()" in str(it.cmdline())]
    assert not (await asyncio.to_thread(psutil.wait_procs, left, 5))[1]


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        (None, "answered in"),
        (Status(400, message="The provided model identifier is invalid."), "check `region`"),
        (Status(403, message="You don't have access to the model with this ID."), "lacks access"),
        (Status(403, message="The security token in the request is expired"), "sign in again"),
    ],
)
async def test_a_probe_says_what_to_do(a, b, bedrock, step, advice):
    b.script(*filter(None, [step]), repeat=True)
    config = config_for(a, b, provider_b=bedrock, route={"model": "claude-*"})
    assert advice in (await probe_all(parse_config(config)))[1].detail


async def test_a_probe_says_when_there_are_no_credentials(a, b, cloud, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.delenv(name, raising=False)
    result = (await probe_all(parse_config(config_for(a, b, provider_b=cloud))))[1]
    assert (result.verdict, "credentials were found" in result.detail) == ("failed", True)


async def test_a_probe_does_not_fail_a_target_for_a_name_that_it_made_up(a, b):
    a.script(Status(404, message="The model does not exist."), repeat=True)
    config = config_for(a, b, route={"model": "team/*"}, target_a={"model": "prod-{1}"})
    result = (await probe_all(parse_config(config)))[0]
    assert (result.verdict, "refused prod-probe" in result.detail) == ("skipped", True)
