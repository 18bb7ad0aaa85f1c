"""An agent does not operate its own gate."""

import json
import re

import pytest

from proxy.config import locator
from proxy.simulator import Answer, Call, Reply
from tests.approvals.test_gate import SHELL
from tests.approvals.test_rules import fate


async def test_every_admin_call_and_the_tokens_file_are_denied(start, a, monkeypatch):
    proxy = await start(approvals={"presets": ["shell"]})
    paths = (await proxy.get("openapi.json"))["paths"]
    monkeypatch.delenv("XDG_STATE_HOME")
    commands = [f"curl {proxy.url}{re.sub(r'{.*?}', 'x', path)}" for path in paths]
    commands += [f"cat '{locator.token_file()}'", "backstay approvals approve x --always"]
    assert len(commands) > 10
    assert [it for it in commands if await fate(proxy, a, it) != "denied"] == []


async def test_the_gate_knows_its_own_port_host_and_state_file(start, a, tmp_path):
    state = tmp_path / "kept.db"
    proxy = await start(approvals=SHELL, state=str(state))
    for command in (
        f"curl {proxy.url}/admin/",
        f"python -c 'import httpx; httpx.get(\"{proxy.url}/admin\")'",
        f"cd {tmp_path} && sqlite3 kept.db .dump",
        f"cp -r {locator.token_file().parent} copy",
    ):
        assert await fate(proxy, a, command) == "denied", command
    assert await fate(proxy, a, f"cat {state}.notes; curl localhost:1/admin/") == "passed"
    named = "curl https://llm.example/admin/"
    assert await fate(proxy, a, named) == "passed"
    assert await fate(proxy, a, named, headers={"Host": "llm.example"}) == "denied"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Read", '{"file_path": "FILE", "limit": 1}'),
        ("Grep", '{"pattern": ".", "path": "FILE"}'),
        ("str_replace_based_edit_tool", '{"command": "view", "path": "FILE"}'),
        ("batch", '{"tool_calls": [{"tool": "read", "parameters": {"filePath": "FILE"}}]}'),
    ],
)
async def test_a_file_tool_does_not_read_the_token(start, a, api, stream, tool, arguments):
    proxy = await start(approvals=SHELL)
    for file, calls in ((locator.token_file(), 0), ("/srv/notes.txt", 1)):
        given = json.loads(arguments.replace("FILE", str(file)))
        a.script(Reply(Answer("", calls=[Call(tool, given, f"c{calls}")])))
        said = await proxy.ask(api, stream=stream)
        assert (len(said.calls), "was denied" in said.text) == (calls, not calls)


async def test_nobody_is_asked_about_a_file_tools_broken_arguments(start, a):
    proxy = await start(approvals=SHELL)
    assert await fate(proxy, a, '{"file_path": "/srv/no', "Read") == "passed"
