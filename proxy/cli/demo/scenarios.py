"""What the demo shows. Each claim is checked against what the client and the providers saw."""

import asyncio
import json
import time
from collections.abc import Iterator
from itertools import count, islice, repeat

from proxy.cli.client import decode
from proxy.cli.demo.deployment import Deployment, Received
from proxy.cli.output import say
from proxy.cli.report import print_report
from proxy.core.history import Report
from proxy.simulator import Answer, Call, Reply, Status, Step

_FAULTS: tuple[tuple[str, Step], ...] = (
    ("answers 503", Status(503)),
    ("sends 200, then an error", Reply(fault="error")),
    ("closes its stream early", Reply(fault="close")),
    ("answers 429", Status(429)),
)


class DemoError(Exception):
    """Something that the demo claims did not happen."""


async def run(demo: Deployment) -> None:
    say(f"backstay is at {demo.url}, in front of simulated providers.")
    await _flapping(demo)
    await _pinned(demo)
    await _cancel(demo)
    await _approval(demo)
    await _unattended(demo)
    say("Every request that was waited for got a whole answer.", colour="green")


async def _flapping(demo: Deployment) -> None:
    _title("1. The primary fails every other request. The client never notices.")
    for rescue, (description, fault) in enumerate(_FAULTS, start=1):
        demo.primary.script(Reply(), fault)
        _show("is well", await _answer(demo, "agent", "primary", "primary"))
        received = await _answer(demo, "agent", "fallback", "rescued")
        counted = received["rescues"]
        _expect(counted == str(rescue), f"rescue {rescue} was counted as {counted}")
        _show(description, received, f"rescue {rescue} of {len(_FAULTS)}")


async def _pinned(demo: Deployment) -> None:
    _title("2. The fourth rescue pinned that session to the fallback, and only that session.")
    asked = len(demo.primary.requests)
    received = await _answer(demo, "agent", "fallback", "pinned")
    _expect(len(demo.primary.requests) == asked, "a pinned session still went to the primary")
    _show("is not asked", received, "pinned")
    _show("is well", await _answer(demo, "another", "primary", "primary"), "another session")


async def _cancel(demo: Deployment) -> None:
    _title("3. A client hangs up in the middle of an answer.")
    demo.primary.script(Reply(fault="hang", after=2))
    asked = len(demo.fallback.requests)
    response = await demo.send("another")
    upstream = demo.primary.requests[-1]
    _expect(not upstream.done, "the provider's stream ended by itself")
    left_at = time.monotonic()
    response.close()
    await demo.primary.until(lambda: upstream.abandoned)
    _expect(len(demo.fallback.requests) == asked, "a cancelled request went to the fallback")
    waited = (upstream.ended_at or left_at) - left_at
    say(f"   The upstream connection closed {waited * 1000:.1f} ms later, and nothing was retried.")


async def _approval(demo: Deployment) -> None:
    _title("4. The model wants to run dangerous commands. Each waits for a person.")
    for command, decision in (("rm -rf build", "once"), ("git push --force", "deny")):
        demo.primary.script(Reply(Answer("", calls=[Call("bash", {"command": command})])))
        async with await demo.admin("GET", "events") as events:
            asking = asyncio.create_task(demo.ask("another"))
            await events.content.readuntil(b"event: approval.requested\ndata: ")
            held = json.loads(await events.content.readline())["data"]
        _expect(not asking.done(), "the answer did not wait for a decision")
        (await demo.admin("POST", f"approvals/{held['id']}", {"decision": decision})).release()
        received, allowed = await asking, decision != "deny"
        _expect(received.called is allowed, f"after '{decision}' the client got {received.text!r}")
        _expect(allowed or "denied" in received.text, "the model was not told of the denial")
        outcome = (
            "approved, and the agent gets the call" if allowed else "denied, and it never does"
        )
        say(f"   {command:18}held as {held['rules'][0]:20}{outcome}")


async def _unattended(demo: Deployment) -> None:
    _title("5. Two agents are left to run overnight, each with a cap of $1.")
    for run, description, commands, code in (
        ("sprawling", "always has one more thing to try", _ever_new(), "budget_exceeded"),
        ("circling", "runs `make test` again and again", repeat("make test"), "session_stopped"),
    ):
        session = f"{demo.session_prefix}{run}"
        calls = (Answer("", calls=[Call("bash", {"command": it})]) for it in islice(commands, 20))
        demo.primary.script(*(Reply(it, input_tokens=300) for it in calls))
        (await demo.admin("POST", f"sessions/{session}/budget", {"usd": 1})).release()
        ending = await demo.work(run)
        _expect(ending == code, f"the run '{run}' ended with {ending}")
        async with await demo.admin("GET", f"sessions/{session}/report") as response:
            report = decode(await response.json(), Report)
        say(f"   One {description}. In the morning, `backstay report {run}` says:")
        say()
        print_report(report)
        say()
    demo.primary.script()


def _ever_new() -> Iterator[str]:
    return (f"make test SEED={it}" for it in count())


async def _answer(demo: Deployment, session: str, target: str, routing: str) -> Received:
    received = await demo.ask(session)
    _expect(
        received.text == f"This answer comes from {target} today.",
        f"the client got {received.text!r}",
    )
    _expect(received["routing"] == routing, f"routing was {received['routing']!r}, not {routing!r}")
    return received


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise DemoError(otherwise)


def _title(title: str) -> None:
    say()
    say(title, colour="cyan")


def _show(primary: str, received: Received, remark: str = "") -> None:
    line = f"   primary {primary:26}{received.text!r:43}{remark}"
    say(line.rstrip(), colour="yellow" if received["target"] == "fallback" else None)
