"""The examples that are programs or clients' settings, each against the real process."""

import asyncio
import json
import re
import tomllib
from contextlib import AsyncExitStack

from proxy.simulator import Answer, Call, Reply
from tests.docs.terminal import line_with, lines_of, output_of, serving_script, started
from tests.support.formats import CHAT, FORMATS
from tests.support.manual import example
from tests.support.programs import require
from tests.support.rig import FROM_A, TOKEN, config_for

SECRET = {"HOOK_SECRET": "whsec_c2VjcmV0IGVub3VnaCBmb3IgYSB0ZXN0"}

START = "docs/getting-started.md"
OPENAI_SDK = example(START, "import OpenAI")
ANTHROPIC_SDK = example(START, "import Anthropic")
CODEX = example(START, "wire_api")
OPENCODE = example(START, "baseURL")
AUDITOR = example("docs/hooks.md", "class Audit")
DECIDER = example("docs/hooks.md", "async def decide")
EMBEDDED = example("docs/hooks.md", "create_app(")
REHEARSAL = example(START, "backstay simulate")
REHEARSED_REQUEST = example(START, "curl")
A_TEST = example("CONTRIBUTING.md", "async def test_")


def port_of(url):
    return url.strip().rpartition(":")[2]


async def test_each_client_is_answered(launch, capsys):
    proxy = await launch()
    ports = {8787: port_of(proxy.url)}
    for block in (OPENAI_SDK, ANTHROPIC_SDK):
        await asyncio.to_thread(exec, block.with_ports(ports), names := {})
        names["client"].close()
        assert capsys.readouterr().out == f"{FROM_A}\n"
    assert (await proxy.turn(2))["session"] == "nightly-report"

    codex = tomllib.loads(CODEX.with_ports(ports))
    codex = codex["model_providers"][codex["model_provider"]]
    opencode = json.loads(OPENCODE.with_ports(ports))["provider"]["backstay"]["options"]
    (wire,) = [each for each in FORMATS if each.name == codex["wire_api"]]
    for base, api in ((codex["base_url"], wire), (opencode["baseURL"], CHAT)):
        async with proxy.http.post(base + api.path.removeprefix("/v1"), json=api.body()) as reply:
            assert FROM_A in await reply.text()


async def test_the_python_hook_audits_and_refuses(launch, tmp_path):
    (tmp_path / "audit.py").write_text(AUDITOR.text)
    proxy = await launch(**example("docs/hooks.md", "python: audit").settings())
    assert (await proxy.ask(CHAT)).text == FROM_A
    assert "private key" in await proxy.text(CHAT, "-----BEGIN RSA PRIVATE KEY-----")
    proxy.process.child.terminate()
    await proxy.process.child.wait()
    lines = (tmp_path / "audit.jsonl").read_text().splitlines()
    assert [json.loads(line)["outcome"] for line in lines] == ["ok", "rejected"]


async def test_the_webhook_approves_one_command_only(launch, a, tmp_path, unused_tcp_port):
    ports = {9000: unused_tcp_port}
    approvals = example("docs/approvals.md", "presets")
    hooks = example("docs/hooks.md", "webhook:")
    proxy = await launch(env=SECRET, **approvals.settings(), **hooks.settings(ports))
    env = {**SECRET, "BACKSTAY_URL": proxy.url, "BACKSTAY_ADMIN_TOKEN": TOKEN}
    calls = (Call("bash", {"command": it}, "the-call") for it in ("rm -rf src", "rm -rf build"))
    a.script(*(Reply(Answer(calls=[call])) for call in calls))
    async with serving_script(DECIDER.with_ports(ports), tmp_path, env), proxy.post(CHAT):
        left_to_a_person = await proxy.held()
        assert "the-call" in await proxy.text(CHAT)
        assert await proxy.held() == left_to_a_person


async def test_the_embedded_proxy_answers(a, b, tmp_path, unused_tcp_port):
    config = config_for(a, b, listen=f"127.0.0.1:{unused_tcp_port}")
    (tmp_path / "backstay.yaml").write_text(json.dumps(config))
    async with serving_script(EMBEDDED.text, tmp_path) as (_, url):
        assert (await CHAT.ask(url)).text == FROM_A


async def test_the_rehearsal_goes_as_the_page_tells_it(tmp_path):
    require("curl")
    async with AsyncExitStack() as stack:

        async def run(line, ready):
            child = await stack.enter_async_context(started(f"{line} --listen 0", tmp_path))
            return child, await line_with(ready, child)

        *simulators, serve = lines_of(REHEARSAL)
        (flaky, first), (_, second) = [await run(line, "http://") for line in simulators]
        ports = {9001: port_of(first), 9002: port_of(second)}
        config = example(START, "flaky:").with_ports(ports)
        (tmp_path / "backstay.yaml").write_text(config)
        ports[8787] = port_of(json.loads((await run(serve, "listening"))[1])["url"])

        curl = REHEARSED_REQUEST.with_ports(ports)
        rescued, well, broken = [await output_of(curl, tmp_path) for _ in range(3)]
        assert "x-backstay-routing: rescued" in rescued and "steady" in rescued
        assert "x-backstay-routing: primary" in well and "[DONE]" in well
        assert "comes" in broken and "from" not in broken and '{"error"' in broken

        shown = example(START, "cut:3  ").with_ports(ports).splitlines(True)
        printed = [first, *[(await flaky.stdout.readline()).decode() for _ in shown[1:]]]
        assert list(map(without_times, printed)) == list(map(without_times, shown))


def without_times(line):
    return re.sub(r"\d\d:\d\d:\d\d|\d+\.\d\ds.*", "", line)


async def test_the_contributors_example_passes(start, a, api):
    exec(A_TEST.text, names := {})
    await names["test_a_503_is_rescued"](start, a, api)
