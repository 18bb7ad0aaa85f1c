"""What the approval gate costs: on text, on a long command, and after a decision."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

import aiohttp

from bench import payloads
from bench.errors import BenchError
from bench.gateways import ADMIN_TOKEN, BACKSTAY, GATED
from bench.payloads import CHAT, MESSAGES, RESPONSES, Api
from bench.rig import Rig
from bench.scenarios import events
from bench.scenarios.base import Scenario
from proxy.simulator import Raw

_ADMIN = {"authorization": f"Bearer {ADMIN_TOKEN}"}
_REPEATS = 5
_COMMAND_BYTES = 100_000

COMMANDS = {  # The start, a piece to repeat with a number in it, and the end. None matches a rule.
    "here-document": ("cat > app.py <<'EOF'\n", 'print("row", rows[{}], "$total")\n', "EOF"),
    "python -c": ("python -c '\n", 'print("row", rows[{}])\n', "'"),
    "SQL": ("psql <<EOF\n", "update users set name = 'x' where id = {};\n", "EOF"),
    "file names": ("ruff check", " src/module_{}.py", ""),
    "plain lines": ("", "git add src/module_{}.py\n", ""),
    "quoted lines": ("", 'echo "line {} of the notes" >> notes.txt\n', ""),
}


def per_text_event(api: Api, *, target: float) -> Scenario:
    title = f"Approvals: CPU per text event, {api.name}"
    return replace(events.per_event(api, target=target), title=title, gateways=(BACKSTAY, GATED))


def decision(
    name: str, summarise: Callable[[Sequence[float]], float], *, target: float | None = None
) -> Scenario:
    """In every format, for a call that is allowed and one that is denied."""

    async def measure(rig: Rig) -> float:
        cases = [(api, it) for api in (CHAT, RESPONSES, MESSAGES) for it in ("once", "deny")]
        return summarise([await _decide(rig, *case) for case in cases * _REPEATS])

    title = f"Approvals: decision to client, {name}"
    return Scenario(title, "ms", measure, target, summarise, relative=False, gateways=(GATED,))


def judging(shape: str, *, target: float) -> Scenario:
    """The whole request is timed, so the figure is an upper bound."""

    async def measure(rig: Rig) -> float:
        answer = payloads.streamed_call(CHAT, _command(*COMMANDS[shape]))
        rig.provider.script(Raw([answer]))
        began = time.monotonic()
        async with await rig.send(payloads.request(CHAT, "writer")) as response:
            rig.verify(await response.read(), answer)
        return (time.monotonic() - began) * 1000

    title = f"Approvals: judging 100 KB, {shape}"
    return Scenario(title, "ms", measure, target, relative=False, gateways=(GATED,))


def _command(start: str, piece: str, end: str) -> str:
    pieces = map(piece.format, count())
    while len(start) < _COMMAND_BYTES:
        start += next(pieces)
    return start + end


async def _decide(rig: Rig, api: Api, verdict: str) -> float:
    answer = payloads.streamed_call(api, "git push --force")
    rig.provider.script(Raw([answer]))
    admin = f"{rig.gateway.url}/admin"
    async with (
        rig.client.get(f"{admin}/events", headers=_ADMIN, raise_for_status=True) as feed,
        await rig.send(payloads.request(api, "careful")) as response,
    ):
        url = f"{admin}/approvals/{await _next_approval(feed)}"
        began = time.monotonic()
        async with rig.client.post(
            url, json={"decision": verdict}, headers=_ADMIN, raise_for_status=True
        ):
            got = await response.read()
        took = time.monotonic() - began
    if verdict == "once":
        rig.verify(got, answer)
    elif b"was denied" not in got:
        raise BenchError(f"a denied call's answer ends in {got[-200:]!r}")
    return took * 1000


async def _next_approval(feed: aiohttp.ClientResponse) -> str:
    async for line in feed.content:
        if line == b"event: approval.requested\n":
            data = (await feed.content.readline()).removeprefix(b"data:")
            return str(json.loads(data)["data"]["id"])
    raise BenchError("the event stream ended before a call was held")
