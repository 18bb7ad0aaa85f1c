import json
import subprocess

import pytest

from proxy.cli.demo import deployment, scenarios
from proxy.simulator import Reply, Status
from tests.support.formats import CHAT
from tests.support.process import COMMAND, backstay, environment, running
from tests.support.rig import KEY_A, TOKEN, config_for

GOOD = """\
providers:
  one: {base_url: "127.0.0.1:1"}
routes:
  - name: main
    model: m
    targets: [{provider: one}]
"""


def test_a_command_loads_none_of_the_others(tmp_path):
    command = [*COMMAND, "serve", "--config", "missing.yaml"]
    env = environment(tmp_path, {"PYTHONVERBOSE": "1"})
    result = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False, timeout=60
    )
    assert result.returncode == 2
    assert "import 'proxy.cli.serve'" in result.stderr
    assert "import 'proxy.cli.sessions'" not in result.stderr


async def test_the_demo_shows_the_main_job(tmp_path):
    result = await backstay("demo", folder=tmp_path)
    assert (result.code, result.err) == (0, "")
    for words in ("rescue 3 of 4", "rescue 4 of 4", "pinned", "connection closed", "denied, and"):
        assert words in result.out
    assert "backstay demo --stay" in result.out.splitlines()[-2]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


async def test_the_demo_fails_if_what_it_claims_does_not_happen(start):
    async with deployment.set_up("0") as demo:
        demo.fallback.script(Reply(), Reply(fault="close", after=3))
        with pytest.raises(scenarios.DemoError, match="the client got"):
            await scenarios.run(demo)


@pytest.mark.parametrize("command", ["check", "serve"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GOOD + "stickey: {}\n", ["backstay.yaml:7", "stickey", "sticky"]),
        (GOOD + GOOD[GOOD.index("  - name") :], ["backstay.yaml:7", "routes[1].name", "main"]),
        (GOOD + "heartbeat: ${PULSE}\n", ["backstay.yaml:7", "heartbeat", "PULSE"]),
    ],
    ids=["a misspelt key", "a repeated route", "an unset variable"],
)
async def test_a_mistake_stops_both_check_and_serve(tmp_path, command, text, words):
    (tmp_path / "backstay.yaml").write_text(text)
    result = await backstay(command, folder=tmp_path)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert all(word in result.err for word in words), result.err


async def test_check_says_that_a_target_in_another_format_needs_a_model(a, b, tmp_path):
    config = config_for(a, b, provider_a={"api": "messages"}, provider_b={"api": "chat"})
    (tmp_path / "other.yaml").write_text(json.dumps(config))
    result = await backstay("check", folder=tmp_path, env={"BACKSTAY_CONFIG": "other.yaml"})
    assert (result.code, "`model`" in result.out, a.requests) == (0, True, [])


async def test_probe_tries_each_target_and_fails_if_one_does(a, b, api, tmp_path):
    formats = {"api": api.name}
    config = config_for(a, b, provider_a=formats, provider_b=formats, target_b={"model": "other"})
    (tmp_path / "backstay.yaml").write_text(json.dumps(config))
    assert (await backstay("check", "--probe", folder=tmp_path)).code == 0
    assert [each.requests[0].json["model"] for each in (a, b)] == ["simulated", "other"]

    a.script(Status(401, {"error": {"message": f"Bad key {KEY_A}\x1b[2J"}}))
    result = await backstay("check", "--probe", folder=tmp_path)
    assert result.code == 1
    assert "main / a: account: Bad key [redacted]\\x1b[2J" in result.out
    assert "main / b: other answered" in result.out


async def test_serve_needs_no_file_given_presets(a, tmp_path):
    a.script(Status(503), Status(503))
    env = {"AZURE_OPENAI_ENDPOINT": a.url, "AZURE_OPENAI_API_KEY": KEY_A}
    arguments = ["--primary", "azure", "--fallback", "azure/spare"]
    async with running(None, tmp_path, arguments=arguments, env=env) as proxy:
        assert (await CHAT.ask(proxy.url))["model"] == "spare"
    assert a.requests[-1].headers["api-key"] == KEY_A


async def test_serve_names_the_variable_that_a_preset_lacks(tmp_path):
    result = await backstay("serve", "--primary", "anthropic", folder=tmp_path)
    assert (result.code, "ANTHROPIC_API_KEY" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("command", "advice"),
    [("sessions list --state busy", "'waiting'"), ("usage --since yesterday", "write 12h")],
)
async def test_a_mistyped_option_is_told_what_would_do(start, tmp_path, command, advice):
    result = await backstay(*command.split(), "--url", (await start()).url, folder=tmp_path)
    assert (result.code, advice in result.err) == (2, True), result.err


async def test_usage_begins_with_the_day_that_is_named(start, tmp_path):
    proxy = await start()
    await proxy.ask(CHAT)  # The proxy's clock stands at 2027-01-15.
    options = ("usage", "--json", "--url", proxy.url, "--since")
    for day, rows in [("2027-01-15", 1), ("2027-01-16", 0)]:
        result = await backstay(*options, day, folder=tmp_path, env={"BACKSTAY_ADMIN_TOKEN": TOKEN})
        assert len(json.loads(result.out)["data"]) == rows
