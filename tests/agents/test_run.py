"""A night's work by each real agent under `backstay run`, over settings that point elsewhere."""

import json
import os
import signal
from contextlib import asynccontextmanager
from itertools import count

import pytest

from proxy.simulator import Answer, Reply, Simulator, Status
from tests.agents.launchers import ClaudeCode
from tests.agents.model import LAST_WORDS
from tests.agents.users import USERS
from tests.support.process import COMMAND, backstay
from tests.support.rig import config_for
from tests.support.runs import left_behind, until

pytestmark = pytest.mark.agents

A_DOLLAR_EACH = {"price": {"request": 1}}


@pytest.fixture(params=USERS, ids=lambda user: user.agent.name)
def user(request):
    return request.param


@pytest.fixture
def night(user, sandbox, a, b):
    @asynccontextmanager
    async def start(*options, program=user.agent.program, **settings):
        formats = {"api": user.agent.api}
        prices = {"target_a": A_DOLLAR_EACH, "target_b": A_DOLLAR_EACH}
        config = config_for(a, b, provider_a=formats, provider_b=formats, **prices, **settings)
        (file := sandbox.folder / "backstay.yaml").write_text(json.dumps(config))
        async with Simulator("detour").serving() as detour:
            theirs = {sandbox.home / name: it for name, it in user.settings(detour.url).items()}
            for path, text in theirs.items():
                path.parent.mkdir(parents=True)
                path.write_text(text)
            run = (*COMMAND, "run", "--name", "night", "--config", file, *options)
            path = f"{user.agent.program.parent}:{os.environ['PATH']}"
            variables = {**user.variables, "PATH": path, "HTTP_PROXY": detour.url}
            words = (*run, "--", program, *user.arguments.split())
            async with sandbox.start(words, variables) as started:
                yield started
        assert detour.requests == []
        assert all(path.read_text().startswith(text) for path, text in theirs.items())
        assert left_behind(sandbox.home) == []

    return start


def model(user, commands):
    """Runs each command in turn, and then ends. It may serve several providers."""
    commands = iter(commands)

    def step(seen):
        if user.agent.shell_call(seen.json, "") is None:  # A request on the side, as for a title.
            return Reply()
        if (command := next(commands, None)) is None:
            return Reply(Answer(LAST_WORDS))
        return Reply(Answer("Next.", calls=[user.agent.shell_call(seen.json, command)]))

    return step


async def report_of(sandbox):
    """In the morning, when no proxy is running."""
    return json.loads((await backstay("report", "night", "--json", folder=sandbox.home)).out)


async def test_a_task_outlives_the_primary_and_a_denial(night, user, sandbox, a, b):
    (sandbox.work / "data").mkdir()
    (sandbox.work / "data/only-copy").touch()
    step = model(user, ["touch first", "rm -r data", "touch instead", "ls"])
    a.script(lambda it: Status(503) if (sandbox.work / "first").exists() else step(it), repeat=True)
    b.script(step, repeat=True)
    (script := sandbox.folder / "wrapper").write_text(f'#!/bin/sh\n{user.agent.name} "$@"\n')
    script.chmod(0o700)

    async with night("--budget", "50", program=script) as run:
        await until(lambda: b.requests or run.process.returncode is not None, 90)
        while not (held := await waiting(sandbox)):
            assert run.process.returncode is None
        await backstay(
            "approvals", "deny", held[0]["id"], "--reason", "Keep it", folder=sandbox.home
        )
        assert await run.finished() == 0

    assert {"first", "data", "instead"} <= {each.name for each in sandbox.work.iterdir()}
    assert "Keep it" in json.dumps(b.requests[-1].json)
    assert LAST_WORDS in run.output and "Run night" not in run.output
    answered = len(b.requests) + sum(not isinstance(it.step, Status) for it in a.requests)
    story = ["Run night: finished\n", f"${answered}.00 spent of a cap of $50.00", "rescued"]
    story += ["denied by admin (recursive-delete", "rm -r data", "3 tool calls ran"]
    story += ["failed and has not answered since: server 503"]
    assert [each for each in story if each not in run.errors] == []
    again = await backstay("report", "night", folder=sandbox.home)
    assert again.out and run.errors.endswith(again.out)


async def waiting(sandbox):
    listed = await backstay("approvals", "list", "--json", folder=sandbox.home)
    return json.loads(listed.out)["data"]


async def test_a_cap_ends_the_run(night, user, sandbox, a, b):
    a.script(model(user, (f"touch step-{n}" for n in count())), repeat=True)
    async with night("--budget", "3.5") as run:
        await run.finished()

    assert (len(a.requests), b.requests) == (4, [])
    assert "Run night: cap reached" in run.errors
    assert "$4.00 spent of a cap of $3.50" in run.errors
    assert (await report_of(sandbox))["budget"] == {"usd": 3.5, "spent": 4}


async def test_a_loop_is_stopped(night, user, sandbox, a):
    a.script(model(user, ["touch missing/a", "touch missing/b"] * 20), repeat=True)
    async with night() as run:
        await run.finished()

    assert "Run night: stopped in a loop" in run.errors
    assert "touch missing/b" in run.errors.partition("went in a loop 8 times")[2]
    report = await report_of(sandbox)
    assert (report["stop"]["by"], len(report["tool_calls"])) == ("loop", 16)


async def test_ctrl_c_ends_everything(night, user, sandbox, a):
    a.script(model(user, ["touch started; tail -f started"]), repeat=True)
    async with night() as run:
        await until(lambda: (sandbox.work / "started").exists() or run.process.returncode, 90)
        os.killpg(run.process.pid, signal.SIGINT)
        await run.finished(30)
        assert left_behind(sandbox.home) == []

    assert "Run night: interrupted by Ctrl-C" in run.errors
    assert "tail -f started" in run.errors.partition("May have run")[2]


@pytest.mark.parametrize("forward_auth", [False, True])
async def test_claude_code_keeps_its_model_and_its_login(sandbox, a, b, forward_auth):
    config = config_for(a, b, provider_a={"api_key": None, "forward_auth": forward_auth})
    login = {"accessToken": "their-login", "expiresAt": 4e12, "scopes": ["user:inference"]}
    settings = {"env": {"ANTHROPIC_MODEL": "their-model", "ANTHROPIC_BASE_URL": b.url}}
    (sandbox.work / "backstay.yaml").write_text(json.dumps(config))
    (folder := sandbox.home / ".claude").mkdir()
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / ".credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
    words = *COMMAND, "run", ClaudeCode().program, "-p", "Hello"
    async with sandbox.start(words, ClaudeCode.QUIET) as run:
        assert await run.finished() == 0

    seen = a.requests[-1]
    assert (seen.json["model"], b.requests) == ("their-model", [])
    assert (seen.headers.get("authorization") == "Bearer their-login") == forward_auth
