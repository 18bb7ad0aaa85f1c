"""`backstay run` as a process, with small programs for agents. tests/agents has the real ones."""

import asyncio
import json
import os
import pty
import re
import signal
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, suppress

import pytest

from bench.databases import PASSWORD
from proxy.simulator import Answer, Call, Reply
from tests.support.process import COMMAND, backstay, environment
from tests.support.rig import FROM_A, KEY_B, TOKEN, config_for
from tests.support.runs import left_behind, until

PRICES = {"target_a": {"price": {"request": 1}}, "target_b": {"price": {"request": 1}}}

# It asks once for each line that it reads, and prints the answer.
AGENT = """
import json, os, sys, urllib.request as http
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello"}]}).encode()
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "session-id": "the-same"}
for _ in sys.stdin:
    ask = http.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    print(json.load(http.urlopen(ask))["choices"][0]["message"]["content"], flush=True)
"""
ASKS = ("--", sys.executable, "-c", AGENT)

SDKS = """
import anthropic, openai
from google import genai
print(openai.OpenAI().responses.create(model="m", input="Hello").output_text)
hello = [{"role": "user", "content": "Hello"}]
answer = anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=hello)
print(answer.content[0].text)
with genai.Client() as google:
    print(google.models.generate_content(model="m", contents="Hello").text)
exit(7)
"""


@pytest.fixture
def configure(a, b, tmp_path):
    def save(**settings):
        (tmp_path / "backstay.yaml").write_text(json.dumps(config_for(a, b, **PRICES | settings)))

    save()
    return save


@pytest.fixture
def command(tmp_path):
    async def finished(*arguments, asks=0, **env):
        return await backstay(*arguments, folder=tmp_path, env=env, stdin=b"\n" * asks)

    return finished


@pytest.fixture
def begin(tmp_path):
    @asynccontextmanager
    async def begun(*arguments, wrapper=(), **streams):
        child = await asyncio.create_subprocess_exec(
            *(*wrapper, *COMMAND, "run", *arguments),
            cwd=tmp_path,
            env=environment(tmp_path),
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # Even under nohup.
            **{"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, **streams},
        )
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate()

    return begun


async def ask(child):
    child.stdin.write(b"\n")
    return (await child.stdout.readline()).decode().strip()


async def test_the_sdks_are_one_run_whose_report_keeps(configure, command, run):
    program = sys.executable, "-c", SDKS
    ran = await command("run", "--budget", "$20", "--name", "n", *program, OPENAI_BASE_URL="x")
    assert (ran.code, ran.out) == (7, f"{FROM_A}\n" * 3), ran.err
    assert "Run n: failed with exit code 7\n" in ran.err
    assert "$3.00 spent of a cap of $20.00" in ran.err
    assert "request.finished" not in ran.err
    assert ran.err.endswith(await run("report", "n")) and ran.err.endswith(await run("report"))


async def test_a_name_keeps_what_it_has_spent(configure, command, a):
    capped = await command("run", "--budget", "1.5", "--name", "n", *ASKS, asks=5)
    assert "Run n: cap reached" in capped.err and len(a.requests) == 2
    assert "at the cap" in capped.err and "near the cap" not in capped.err
    again = await command("run", "--budget", "1.5", "--name", "n", *ASKS, asks=1)
    assert again.code == 1 and "has already spent $2.00" in again.err
    raised = await command("run", "--budget", "5", "--name", "n", *ASKS, asks=1)
    assert "Run n: finished" in raised.err and "$3.00 spent of a cap of $5.00" in raised.err


async def test_a_resumed_conversation_is_in_its_new_runs_report(configure, command, tmp_path):
    for state in ("one.db", "another.db"):
        configure(state=state, history={"store": "shared.db"})
        assert "$1.00 for 1 request" in (await command("run", *ASKS, asks=1)).err


async def test_a_script_that_ignores_its_cap_is_ended(configure, command, a):
    again = 'while :; do "$0" -c "$1" <backstay.yaml 2>/dev/null; sleep 1; done'
    ran = await command("run", "--budget", "1", "sh", "-c", again, sys.executable, AGENT)
    assert (ran.code, len(a.requests)) == (143, 1) and ": cap reached" in ran.err


@pytest.mark.parametrize(("start", "code"), [("./codex", 143), ("codex", 0)])
async def test_a_codex_that_goes_round_the_cap_is_ended(configure, command, tmp_path, start, code):
    stays = "sleep 60" if code else "sleep 2"
    (codex := tmp_path / "codex").write_text(f'#!/bin/bash\nexec -a codex sh -c "{stays}; :" "$@"')
    codex.chmod(0o700)
    path = f"{tmp_path}:{os.defpath}"
    ran = await command("run", "--budget", "1", "sh", "-c", f"{start} exec hello", PATH=path)
    assert (ran.code, "Codex is going round the proxy" in ran.err) == (code, bool(code))


async def test_npm_exec_hands_codex_its_options(configure, command, tmp_path):
    (npm := tmp_path / "npm").write_text('#!/bin/sh\necho "$@"')
    npm.chmod(0o700)
    words = "npm", "exec", "@openai/codex", "--", "exec"
    ran = await command("run", *words, PATH=f"{tmp_path}:{os.defpath}")
    assert ran.out.startswith("exec @openai/codex -- -c model_providers.")


async def test_the_agent_gets_none_of_the_proxys_secrets(configure, command, postgres):
    notify = [{"url": "${PHONE}"}, {"url": "json://127.0.0.1:9/${HOOK_PATH}"}]
    hooks = [
        {"webhook": it, "secret": "c2lnbmluZw", "events": "session.pinned"}
        for it in ("${CATCHER}", "http://me:${LOGIN}@127.0.0.1:9/events-of-the-agents")
    ]
    history = {"store": postgres.url.replace(f":{PASSWORD}", "")}
    configure(notify=notify, hooks=hooks, history=history)
    secrets = {"PHONE": "json://127.0.0.1:9/me", "HOOK_PATH": "a-long-secret-path", "B": KEY_B}
    secrets |= {"BACKSTAY_ADMIN_TOKEN": "of-another-proxy", "COPY": f"Bearer {TOKEN}"}
    secrets |= {"CATCHER": "http://127.0.0.1:9/in/0123456789abcdef", "LOGIN": "open-sesame"}
    secrets |= {"PGPASSWORD": PASSWORD}
    ran = await command("run", "env", **secrets, MINE="events-of-the-agents")
    assert [name for name, value in secrets.items() if value in ran.out] == []
    assert "MINE=events-of-the-agents" in ran.out
    assert "finished, and no request came to the proxy" in ran.err


@pytest.mark.parametrize(("script", "code"), [("cluade", 127), ("/dev/null", 126), ("false", 1)])
async def test_only_a_program_that_ran_may_have_gone_round(configure, command, script, code):
    configure()
    ran = await command("run", "sh", "-c", script)
    assert (ran.code, "went round the proxy" in ran.err) == (code, code == 1)


async def test_two_runs_at_once_each_hold_calls_and_end_alone(configure, begin, run, a):
    async with begin("--name", "one", *ASKS) as one, begin("--name", "two", *ASKS) as two:
        assert [await ask(one), await ask(two)] == [FROM_A, FROM_A]
        assert "still going" in await run("run", "--name", "one", "true", code=1)
        a.script(Reply(Answer(calls=[Call("bash", {"command": "rm -rf data"})])))
        asking = asyncio.create_task(ask(one))
        await one.stderr.readuntil(b"approvals watch --url ")
        url = (await one.stderr.readline()).decode().strip()
        await a.until(lambda: len(a.requests) == 3)
        while not (
            held := json.loads(await run("approvals", "list", "--json", "--url", url))["data"]
        ):
            assert not asking.done()
        await run("approvals", "deny", held[0]["id"])
        assert (await asking).endswith(FROM_A)
        report = (await one.communicate(b""))[1].decode()
        assert "Run one: finished\n" in report and "denied by admin" in report

        assert await ask(two) == FROM_A
        assert "for 2 requests" in (await two.communicate(b""))[1].decode()
    assert "for 2 runs" in await run("report")


async def test_a_running_proxy_is_used_with_a_clients_key(launch, command, b):
    proxy = await launch(clients={"me": {"key": "my-client-key"}}, history=None, **PRICES)
    assert "set BACKSTAY_KEY" in (await command("run", "true")).err
    arguments = "run", "--name", "n", "--budget", "9", *ASKS
    ran = await command(*arguments, asks=1, BACKSTAY_KEY="my-client-key")
    assert (ran.code, ran.out) == (0, f"{FROM_A}\n"), ran.err
    told = [proxy.url, "holds no calls", "keeps no history", "$1.00 spent of a cap of $9.00"]
    assert [each for each in told if each not in ran.err] == []
    assert (await proxy.turn())["session"] == "me:the-same"

    guest = {"BACKSTAY_KEY": "my-client-key", "BACKSTAY_ADMIN_TOKEN": "not-theirs"}
    assert (await command("run", *ASKS, asks=1, **guest)).out == f"{FROM_A}\n"
    assert "refused the admin token" in (await command(*arguments, **guest)).err

    azure = {"AZURE_OPENAI_ENDPOINT": b.url, "AZURE_OPENAI_API_KEY": "azure-key"}
    own = await command("run", "--primary", "azure", *ASKS, asks=1, **azure)
    assert "its own proxy" in own.err and len(b.requests) == 1


async def test_the_agents_own_key_is_left_for_forward_auth(configure, command, a):
    configure(provider_a={"api_key": None, "forward_auth": True})
    await command("run", *ASKS, asks=1, OPENAI_API_KEY="the-agents-own")
    assert a.requests[0].headers["authorization"] == "Bearer the-agents-own"


# One child leaves the group and the session, and ignores all that it can.
SPAWNS = """
import os, signal, time
signal.signal(signal.SIGINT, signal.SIG_DFL)
if not os.fork():
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("ready", flush=True)
time.sleep(100)
"""


@pytest.mark.parametrize(
    ("send", "number", "code", "ending"),
    [
        (os.killpg, signal.SIGINT, -signal.SIGINT, "interrupted by Ctrl-C"),
        (os.kill, signal.SIGINT, 130, "interrupted by Ctrl-C"),
        (os.kill, signal.SIGTERM, 143, "interrupted by SIGTERM"),
        (os.kill, signal.SIGHUP, 129, "interrupted by SIGHUP"),
        (os.kill, signal.SIGKILL, -signal.SIGKILL, ""),
        (os.killpg, signal.SIGKILL, -signal.SIGKILL, ""),
    ],
)
async def test_no_process_is_left(configure, begin, tmp_path, send, number, code, ending):
    async with begin(sys.executable, "-c", SPAWNS) as child:
        assert await child.stdout.readline() == b"ready\n"
        assert len(left_behind(tmp_path)) > 2
        send(child.pid, number)
        assert ending in (await child.communicate())[1].decode()
        assert child.returncode == code
    await until(lambda: not left_behind(tmp_path))


async def test_an_interactive_agent_has_the_terminal_and_each_ctrl_c_once(configure, begin):
    # It does not print, since Python refuses a print that interrupts another.
    handles = "import os, signal; signal.signal(2, lambda *_: os.write(1, b'caught'))"
    handles += "; os.write(1, b'ready')"
    login = (
        sys.executable,
        "-c",
        "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])",
    )
    keyboard, terminal = pty.openpty()
    screen = bytearray()
    loop = asyncio.get_running_loop()
    loop.add_reader(keyboard, lambda: screen.extend(os.read(keyboard, 4096)))
    async with begin(sys.executable, "-c", handles + AGENT, wrapper=login, stdin=terminal) as child:
        for wanted, keys in ((b"ready", b"\x03"), (b"caught", b"\n"), (FROM_A.encode(), b"\x04")):
            await until(lambda wanted=wanted: wanted in screen)
            os.write(keyboard, keys)
        assert await child.wait() == 0
        await until(lambda: b"for 1 request" in screen)
    loop.remove_reader(keyboard)
    os.close(keyboard), os.close(terminal)
    assert screen.count(b"caught") == 1 and b"request.finished" not in screen


@pytest.mark.parametrize(
    ("arguments", "settings", "code", "message"),
    [
        ("--budget 2O touch ran", {}, 2, "dollars above 0"),
        ("--budget nan touch ran", {}, 2, "dollars above 0"),
        ("--name ../x touch ran", {}, 2, "letters, digits"),
        ("--presets shel touch ran", {}, 2, "shell,files or none"),
        ("env ./codex -c model_provider=mine", {}, 2, "take Codex round the proxy"),
        ("--budget 5 --", {}, 2, "Give the command"),
        ("-- cluade -p hello", {}, 127, "cluade: no such command"),
        ("touch ran", {"notify": [{"url": "slak://x"}]}, 2, "notify[0].url"),
        ("--budget 5 touch ran", {"target_b": {}}, 2, "none is known for b of route main"),
    ],
)
async def test_bad_input_starts_nothing(
    configure, command, tmp_path, arguments, settings, code, message
):
    configure(**settings)
    ran = await command("run", *arguments.split())
    assert (ran.code, (tmp_path / "ran").exists()) == (code, False)
    assert message in re.sub(r"[\s│]+", " ", ran.err)
