"""`backstay simulate`, as a real process."""

import asyncio
import signal
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager

import aiohttp
import pytest


@asynccontextmanager
async def simulate(*options):
    command = [sys.executable, "-m", "proxy", "simulate", "--listen", "127.0.0.1:0", *options]
    process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def next_line(process):
    return (await process.stdout.readline()).decode().strip()


async def test_it_cycles_its_script_and_prints_a_line_for_each_request():
    async with (
        simulate("--name", "east", "--words", "8", "--script", "ok,503,stall:2") as process,
        aiohttp.ClientSession(await next_line(process)) as session,
    ):
        healthy = await (await session.post("/v1/messages", json={})).json()
        refused = await session.post("/v1/responses", json={})
        async with session.post("/v1/chat/completions", json={"stream": True}) as stalled:
            await stalled.content.readuntil(b" answer")
        lines = [await next_line(process) for _ in range(3)]
        await session.post("/v1/files")
        await session.post("/v1/messages", json={})
        lines += [await next_line(process) for _ in range(2)]

    assert healthy["content"][0]["text"] == "This answer comes from east today. This answer"
    assert refused.status == 503
    assert [line.split("  ")[1:3] for line in lines] == [
        ["/v1/messages", "ok"],
        ["/v1/responses", "503"],
        ["/v1/chat/completions", "stall:2"],
        ["/v1/files", "refused with 404"],
        ["/v1/messages", "ok"],
    ]
    assert lines[2].endswith("the client left after 2 words")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_ends_it_cleanly_with_a_stream_open(number):
    async with (
        simulate("--script", "stall", "--quiet") as process,
        aiohttp.ClientSession(await next_line(process)) as session,
        session.post("/v1/messages", json={"stream": True}),
    ):
        process.send_signal(number)

        assert await process.communicate() == (b"", b"")
        assert process.returncode == 0


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--script", "ok,boom", "'boom' is not a step"),
        ("--listen", "nowhere", "not an address"),
        ("--pace", "brisk", "not a duration"),
    ],
)
async def test_a_bad_option_is_explained(option, value, cause):
    async with simulate(option, value) as process:
        output, errors = await process.communicate()

    assert (process.returncode, output) == (2, b"")
    assert f"{option}: {cause}" in errors.decode()


async def test_a_port_in_use_is_explained(sim):
    async with simulate("--listen", sim.url.removeprefix("http://")) as process:
        output, errors = await process.communicate()

    assert (process.returncode, output) == (1, b"")
    assert b"the port is in use" in errors
    assert b"Traceback" not in errors


CODEX_TOOLS = [{"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "exec"}]}]
SHELL_OFFERS = {
    "/v1/messages": ({"tools": [{"name": "Bash"}]}, '"input":{"command":"pwd"}'),
    "/v1/chat/completions": ({"tools": [{"function": {"name": "bash"}}]}, '"name":"bash"'),
    "/v1/responses": (
        {"input": [{"type": "additional_tools", "tools": CODEX_TOOLS}]},
        '"custom_tool_call"',
    ),
    "/v1beta/models/m:generateContent": (
        {"tools": [{"functionDeclarations": [{"name": "run_shell_command"}]}]},
        '"args":{"command":"pwd"}',
    ),
    "/model/m/converse": (
        {"toolConfig": {"tools": [{"toolSpec": {"name": "exec"}}]}},
        '"input":{"input":"text(',
    ),
}


async def test_a_call_fits_each_agent_s_shell_and_waits_for_a_request_that_offers_one():
    async with (
        simulate("--script", 'run:"pwd",503', "--tokens", "54321") as process,
        aiohttp.ClientSession(await next_line(process)) as session,
    ):
        for path, (offer, call) in SHELL_OFFERS.items():
            assert "simulator today" in await (await session.post(path, json={})).text()
            await session.post("/v1/messages/count_tokens", json=offer)
            answer = await (await session.post(path, json=offer)).text()
            assert all(part in answer for part in (call, "pwd", ":54321"))
            assert (await session.post(path, json=offer)).status == 503
        steps = [(await next_line(process)).split("  ")[2] for _ in range(4)]

    assert steps == ["ok", "ok", "call:Bash", "503"]
