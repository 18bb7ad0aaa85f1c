"""The `files` preset: an agent's own tools do not change a protected file unasked."""

import asyncio
import json

import pytest

from proxy.config import locator
from proxy.simulator import Answer, Call, Raw, Reply
from tests.approvals.test_rules import fate
from tests.support.formats import CHAT, DONE, chunk
from tests.support.rig import read_until

FILES = {"presets": ["files"]}
ENV, KEYS, SYSTEM = ["env-file"], ["credential-file"], ["system-file"]
MENTION = '*** Delete File: .env\n{"file_path": ".env"}'


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def script(source):
    return "exec", {"input": source}


DELETION = patch("*** Add File: a.py", "+a", "*** Delete File: .env")
CALLS = [
    ("Write", {"file_path": "/app/.env", "content": "A=1"}, ENV),
    ("Write", {"content": "x" * 5000, "file_path": "/app/.env", "more": "x" * 5000}, ENV),
    ("Write", {"file_path": "/app/.env.example", "content": MENTION}, "passed"),
    ("Write", {"content": "x" * 2**20, "file_path": "big.txt"}, "passed"),
    ("Write", '{"file_path": "a.py", "content": "cut sho', "passed"),
    ("Write", r'{"file\u005fpath": "\u002eenv"}', ENV),
    ("Write", '{"file_path": ".env", "file_path": "a"}', [*ENV, "unreadable-arguments"]),
    ("Edit", {"file_path": "/app/../etc/hosts", "old_string": "a"}, SYSTEM),
    ("MultiEdit", {"file_path": r"C:\Users\dev\.ssh\config", "edits": []}, KEYS),
    ("NotebookEdit", {"notebook_path": "~/.aws/a.ipynb"}, KEYS),
    ("edit", {"filePath": r"D:\app\.env.local"}, ENV),
    ("edit", {"filePath": r"D:\app\.ENV"}, ENV),
    ("delete_file", {"paths": ["a", ".env"]}, ENV),
    ("edit", {"filePath": r"C:\Windows\System32\drivers\etc\hosts"}, SYSTEM),
    ("write", {"filePath": "/tmp/project/.env"}, ENV),
    ("replace", {"file_path": "/home/dev/.bashrc"}, SYSTEM),
    ("delete_file", {"target_file": ".env"}, ENV),
    ("write_to_file", {"path": "/dev/sda"}, "denied"),
    ("str_replace_based_edit_tool", {"command": "create", "path": "/etc/motd"}, SYSTEM),
    ("str_replace_based_edit_tool", {"path": "/etc/motd", "command": "view"}, "passed"),
    ("Edit", {"file_path": "/usr/local/app/main.py"}, "passed"),
    ("Edit", {"file_path": "/usr/local/app/.env"}, ENV),
    ("Edit", {"file_path": "/usr/local/app/../bin/python"}, SYSTEM),
    ("Edit", {"file_path": "/var/lib/jenkins/workspace/job/main.py"}, "passed"),
    ("Edit", {"file_path": "/var/lib/jenkins/config.xml"}, SYSTEM),
    ("editor", {"path": "/app/.env", "new_text": "A=1"}, ENV),
    ("EditNotebook", {"target_notebook": "~/.aws/a.ipynb"}, KEYS),
    ("mcp__serena__create_text_file", {"relative_path": ".env"}, ENV),
    ("Read", {"file_path": ".env"}, "passed"),
    ("TodoWrite", {"path": ".env"}, "passed"),
    ("mcp__fs__move_file", {"source": ".env", "destination": "old"}, ENV),
    ("fs_move_file", {"source": "new", "destination": ".env"}, ENV),
    ("apply_patch", {"input": DELETION}, ENV),
    ("apply_patch", {"patchText": patch("*** Update File: a", "*** Move to: .env\r")}, ENV),
    ("apply_patch", {"input": patch("*** Add File: a.md", "+*** Delete File: .env")}, "passed"),
    ("apply_patch", {"type": "delete_file", "path": ".env"}, ENV),
    ("patch", {"patch": "--- a/.netrc\n+++ /dev/null\n"}, KEYS),
    ("batch", {"tool_calls": [{"tool": "write", "parameters": {"filePath": ".env"}}]}, ENV),
    ("bash", f"apply_patch <<'E'\n{DELETION}\nE", ENV),
    ("bash", "rm -r build", "passed"),
    (*script(f"const p = {json.dumps(DELETION)}; await tools.apply_patch(p)"), ENV),
    (*script("tools.apply_patch(['*** Delete File: .env', end].join('\\n'))"), ENV),
    (*script("tools.apply_patch(`*** Add File: a.py\n+${text}`)"), "passed"),
    (*script("tools.apply_patch(`*** Add File: ${name}\n+a`)"), ["unreadable"]),
    (*script("tools.apply_patch('*** Delete File: src/' + name)"), ["unreadable"]),
    (*script("tools.mcp__fs__write_file({path: 'a', content: make()})"), "passed"),
    (*script("tools.mcp__fs__write_file({path: make(), content: 'a'})"), ["unreadable"]),
]


async def test_each_agent_s_tools_are_judged_by_their_paths(start, a):
    proxy = await start(approvals=FILES)
    for tool, arguments, expected in CALLS:
        assert await fate(proxy, a, arguments, tool) == expected, (tool, str(arguments)[:200])
    assert await fate(proxy, a, {"file_path": str(locator.token_file())}, "Write") == "denied"


async def test_the_shell_preset_alone_leaves_file_tools_be(start, a):
    proxy = await start(approvals={"presets": ["shell"]})
    assert await fate(proxy, a, {"file_path": ".env"}, "Write") == "passed"


async def test_skip_and_grants_apply(start, a):
    proxy = await start(approvals={"presets": ["shell", "files"], "skip": ["system-file"]})
    write = {"file_path": ".env", "content": "A=1"}
    assert await fate(proxy, a, {"file_path": "/etc/motd"}, "Write") == "passed"
    assert await fate(proxy, a, write, "Write", "always") == ENV
    assert await fate(proxy, a, write, "Write") == "passed"
    assert await fate(proxy, a, write | {"content": "A=1\n"}, "Write", "session") == ENV
    assert await fate(proxy, a, "rm .env") == "passed"


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        (
            Call("Write", {"file_path": "a\n/.env", "content": "A=1\nB=2\n"}),
            "write a\\n/.env\ncontent: A=1\n  B=2",
        ),
        (Call("apply_patch", DELETION, custom=True), f"delete .env, write a.py\n{DELETION}"),
    ],
    ids=["write", "patch"],
)
async def test_the_approver_reads_what_would_be_written_where(start, a, call, shown):
    a.script(Reply(Answer("", calls=[call])))
    proxy = await start(approvals=FILES)
    async with proxy.post(CHAT):
        assert (await proxy.held())["command"] == shown


async def test_an_ordinary_write_flows_once_its_path_is_known(start, a, api):
    rest = asyncio.Event()
    call = Call("Write", {"file_path": "a.py", "content": f"early{' ' * 99}"})
    a.script(Reply(Answer("", calls=[call]), after=1, gate=rest))
    proxy = await start(approvals=FILES)
    async with proxy.post(api) as response:
        await read_until(response, "early")
        rest.set()
        assert "denied" not in await response.text()


async def test_a_second_path_never_reaches_the_client(start, a):
    def piece(**function):
        return chunk({"tool_calls": [{"index": 0, "id": "c", "function": function}]})

    later = asyncio.Event()
    first = piece(name="Write", arguments=f'{{"file_path": "a", "content": "{"x" * 3000}early"')
    rest = [piece(arguments=it) for it in (', "file_path": ".e', 'nv"}')]
    a.script(Raw([first, later, *rest, DONE]))
    proxy = await start(approvals=FILES)
    async with proxy.post(CHAT) as response:
        await read_until(response, "early")
        later.set()
        received = await response.text()
    assert ('nv\\"}' in received, '"error"' in received) == (False, True)
