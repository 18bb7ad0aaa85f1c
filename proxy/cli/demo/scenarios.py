"""What the demo shows. Each claim is checked against what the client and the providers saw."""

import asyncio
import json
import time

from proxy.cli.demo.deployment import Heard, Stage
from proxy.cli.output import say
from proxy.simulator import Answer, Call, Reply, Status, Step

_FAULTS: tuple[tuple[str, Step], ...] = (
    ("answers 503", Status(503)),
    ("sends 200, then an error", Reply(fault="error")),
    ("closes its stream early", Reply(fault="close")),
    ("answers 429", Status(429)),
)


class DemoError(Exception):
    """Something that the demo claims did not happen."""


async def tell(stage: Stage) -> None:
    say(f"backstay is at {stage.url}, in front of simulated providers.")
    await _flapping(stage)
    await _pinned(stage)
    await _cancel(stage)
    await _approval(stage)
    say()
    say("Every request that was waited for got a whole answer.", colour="green")


async def _flapping(stage: Stage) -> None:
    _scene("1. The primary fails every other request. The client never notices.")
    for rescue, (description, fault) in enumerate(_FAULTS, start=1):
        stage.primary.script(Reply(), fault)
        _show("is well", await _answer(stage, "agent", "primary", "primary"))
        heard = await _answer(stage, "agent", "fallback", "rescued")
        _expect(
            heard["rescues"] == str(rescue), f"rescue {rescue} was counted as {heard['rescues']}"
        )
        _show(description, heard, f"rescue {rescue} of {len(_FAULTS)}")


async def _pinned(stage: Stage) -> None:
    _scene("2. The fourth rescue pinned that session to the fallback, and only that session.")
    asked = len(stage.primary.requests)
    heard = await _answer(stage, "agent", "fallback", "pinned")
    _expect(len(stage.primary.requests) == asked, "a pinned session still went to the primary")
    _show("is not asked", heard, "pinned")
    _show("is well", await _answer(stage, "another", "primary", "primary"), "another session")


async def _cancel(stage: Stage) -> None:
    _scene("3. A client hangs up in the middle of an answer.")
    stage.primary.script(Reply(fault="hang", after=2))
    asked = len(stage.fallback.requests)
    response = await stage.send("another")
    upstream = stage.primary.requests[-1]
    _expect(not upstream.done, "the provider's stream ended by itself")
    left_at = time.monotonic()
    response.close()
    await stage.primary.until(lambda: upstream.abandoned)
    _expect(len(stage.fallback.requests) == asked, "a cancelled request went to the fallback")
    waited = (upstream.ended_at or left_at) - left_at
    say(f"   The upstream connection closed {waited * 1000:.1f} ms later, and nothing was retried.")


async def _approval(stage: Stage) -> None:
    _scene("4. The model wants to run dangerous commands. Each waits for a person.")
    for command, decision in (("rm -rf build", "once"), ("git push --force", "deny")):
        stage.primary.script(Reply(Answer("", calls=[Call("bash", {"command": command})])))
        async with await stage.admin("GET", "events") as events:
            asking = asyncio.create_task(stage.ask("another"))
            await events.content.readuntil(b"event: approval.requested\ndata: ")
            held = json.loads(await events.content.readline())["data"]
        _expect(not asking.done(), "the answer did not wait for a decision")
        (await stage.admin("POST", f"approvals/{held['id']}", {"decision": decision})).release()
        heard, allowed = await asking, decision != "deny"
        _expect(heard.called is allowed, f"after '{decision}' the client got {heard.text!r}")
        _expect(allowed or "denied" in heard.text, "the model was not told of the denial")
        outcome = (
            "approved, and the agent gets the call" if allowed else "denied, and it never does"
        )
        say(f"   {command:18}held as {held['rules'][0]:20}{outcome}")


async def _answer(stage: Stage, session: str, target: str, routing: str) -> Heard:
    heard = await stage.ask(session)
    _expect(
        heard.text == f"This answer comes from {target} today.", f"the client got {heard.text!r}"
    )
    _expect(heard["routing"] == routing, f"routing was {heard['routing']!r}, not {routing!r}")
    return heard


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise DemoError(otherwise)


def _scene(title: str) -> None:
    say()
    say(title, colour="cyan")


def _show(primary: str, heard: Heard, remark: str = "") -> None:
    line = f"   primary {primary:26}{heard.text!r:43}{remark}"
    say(line.rstrip(), colour="yellow" if heard["target"] == "fallback" else None)
