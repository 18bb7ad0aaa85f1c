import asyncio

from proxy.simulator import Answer, Call, Reply
from tests.support.formats import CHAT
from tests.support.process import COMMAND, backstay, environment

SHELL = {"presets": ["shell"]}


def calling(*commands):
    return [Reply(Answer(calls=[Call("bash", {"command": it}, "secret")])) for it in commands]


async def test_the_approver_sees_the_whole_command_escaped_and_decides(launch, a, tmp_path):
    async def run(*arguments):
        finished = await backstay(*arguments, folder=tmp_path)
        assert finished.code == 0, finished.err
        return finished.out

    a.script(*calling(f"echo {'x' * 5000}\nrm -rf 'a\r\x1b[2K\u202e\u200b\u3164'", "sudo ls"))
    proxy = await launch(approvals=SHELL)
    request = asyncio.create_task(proxy.text(CHAT))
    approval = await proxy.held()
    shown = await run("approvals", "list")
    assert f"  | echo {'x' * 5000}\n  | rm -rf 'a\\r\\x1b[2K\\u202e\\u200b\\u3164'\n" in shown
    await run("approvals", "deny", approval["id"], "--reason", "Too wide")
    assert "Reason: Too wide" in await request

    request = asyncio.create_task(proxy.text(CHAT))
    await run("approvals", "approve", (await proxy.held(2))["id"], "--always")
    assert "secret" in await request
    grant, *row = (await run("grants", "list")).splitlines()[1].split()
    assert (row[0], row[-2:]) == ("always", ["sudo", "ls"])
    await run("grants", "revoke", grant)
    assert (await proxy.get("grants"))["data"] == []


async def test_watch_says_so_when_it_is_pointed_at_no_admin_api(start, tmp_path):
    url = f"{(await start()).url}/v1"
    finished = await backstay("approvals", "watch", "--url", url, folder=tmp_path)
    assert (finished.code, finished.err) == (1, f"There is no admin API at {url} (HTTP 404).\n")


async def test_watch_prompts_for_a_waiting_call_and_for_a_later_one_at_another_replica(
    start, launch, redis, a, tmp_path
):
    a.script(*calling("sudo ls", "rm -rf build"))
    proxy, other = [await each(approvals=SHELL, state=redis.url) for each in (launch, start)]
    first = asyncio.create_task(proxy.text(CHAT))
    await proxy.held()
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    watcher = await asyncio.create_subprocess_exec(
        *COMMAND, "approvals", "watch", cwd=tmp_path, env=environment(tmp_path), **pipes
    )
    try:
        assert b"sudo ls" in await watcher.stdout.readuntil(b"[d]eny? ")
        watcher.stdin.write(b"\no\n")
        assert "secret" in await first
        await watcher.stdout.readuntil(b"Approved")
        second = asyncio.create_task(other.text(CHAT))
        assert b"rm -rf build" in await watcher.stdout.readuntil(b"[d]eny? ")
        watcher.stdin.write(b"d\nKeep it\n")
        assert "Keep it" in await second
    finally:
        watcher.kill()
        await watcher.wait()
