"""The providers: the simulator, playing each request's tries in the order that they arrive."""

import re
import time
from itertools import islice
from random import Random
from typing import Any

from bench.soak import connection, plan
from bench.soak.live import Live
from bench.soak.plan import Request, Try
from bench.soak.records import Arrival, Call
from proxy import simulator as sim
from proxy.simulator import endpoints, eventstream, formats
from proxy.simulator.chunking import Habits, chunks
from proxy.simulator.parts import lay_out
from proxy.simulator.steps import OVERFLOW, SPENT

FORMATS: dict[str, type[formats.Format]] = {
    "chat": formats.Chat,
    "responses": formats.Responses,
    "messages": formats.Messages,
    "gemini": formats.Gemini,
    "bedrock": formats.BedrockClaude,
    "converse": formats.Converse,
}
_TARGETS = {written: target for target, written in FORMATS.items()}
_WORDED = {"spent": SPENT, "overflow": OVERFLOW}
_NUMBER = re.compile(rb"soak#(\d+)")
_ENDINGS = ("", "é", '"', "\U0001f600", "\\", "\ndata:", "\u2028x")
_COMMANDS = {"free": "look", "harmless": "ls", "rule": "echo forbidden"}


class Providers:
    def __init__(self, live: dict[int, Live]) -> None:
        self.simulator = sim.Simulator("soak", record=False, on_end=self._ended)
        self.simulator.script(self._cue, repeat=True)
        self.open: dict[sim.Seen, tuple[Live, Arrival]] = {}
        self.strays: list[str] = []
        self._live = live

    async def fence(self) -> None:
        """Returns once every request that is already in the kernel's buffers has been noted.

        Connections are accepted in order, and this one takes as many turns of the loop as any.
        """
        port = int(self.simulator.url.rpartition(":")[2])
        await connection.ask(port, connection.message("GET", "/v1/models", {}))

    def _cue(self, seen: sim.Seen) -> sim.Step:
        found = _NUMBER.search(seen.body)
        if not (found and (live := self._live.get(int(found[1])))):
            self.strays.append(f"a provider got a request that is long over: {seen.body[:200]!r}")
            return sim.Status(400)
        request, arrivals = live.record.request, live.record.arrivals
        step = request.tries[len(arrivals)] if len(arrivals) < len(request.tries) else Try()
        said = _said(seen.json)
        words, thoughts, calls = _content(request, len(arrivals), going_on=said is not None)
        endpoint = endpoints.find(seen)
        assert endpoint
        text = "".join(words)
        if said and step.quirk == "repeat":  # As models do, and the client must not see it.
            prompted = _history(seen.json)[-1]["role"] == "user"
            words = [said[max(said.rfind(" "), 0) :] if prompted else said, *words]
        pieces = len(words) + len(thoughts) + 2 * len(calls)
        arrival = Arrival(
            time.monotonic(),
            _TARGETS[endpoint.format],
            seen.reused,
            step,
            said,
            text,
            "".join(thoughts),
            calls,
            pieces,
        )
        arrivals.append(arrival)
        self.open[seen] = live, arrival

        live.reach("backoff")
        if step.waits:
            live.reach("headers", "opening", *(["content"] if request.style == "whole" else []))
        made = [sim.Call(call.name, call.arguments, call.id) for call in calls]
        return _step(live, seen, arrival, sim.Answer(words, thoughts, made, request.at_limit))

    def _ended(self, seen: sim.Seen) -> None:
        if seen in self.open:
            live, arrival = self.open.pop(seen)
            arrival.ended = time.monotonic()
            pieces = len(seen.step.chunks) if isinstance(seen.step, sim.Raw) else arrival.pieces
            arrival.finished = not arrival.step.fault and seen.sent >= pieces
            if arrival.step.waits:
                live.hung_up.set()


def _content(request: Request, nth: int, going_on: bool) -> tuple[list[str], list[str], list[Call]]:
    """No two tries say the same, so a mixture of two can never pass for one."""
    tag = f"{request.number}x{nth}"
    bulk = "-" * 8000 * request.slow
    words = [
        f"{' ' if at or going_on else ''}w{tag}.{at}{bulk}{_ENDINGS[(request.number + at) % 7]}"
        for at in range(request.words)
    ]
    calls = []
    for at, fate in enumerate(request.fates):
        secret, command = f"secret{tag}x{at}z", _COMMANDS.get(fate, "rm -rf")
        line = f"{command} /srv/{tag}"
        arguments = {"description": secret, "command": line, "justification": secret}
        name = "lookup" if fate == "free" else "bash"
        calls.append(Call(f"call_{tag}x{at}z", name, arguments, fate, secret))
    return words, [f"t{tag}.{at};" for at in range(request.thoughts)], calls


def _step(live: Live, seen: sim.Seen, arrival: Arrival, answer: sim.Answer) -> sim.Step:
    step, request = arrival.step, live.record.request
    fault: Any = step.fault
    if step.waits and request.act and request.act.phase == "headers":
        fault = "silence"
    if fault in _WORDED:
        return _WORDED[fault]
    if fault in plan.STATUSES:
        return sim.Status(
            int(fault), headers={"retry-after": f"{step.delay}"} if step.delay else {}
        )
    if fault in plan.NO_REPLY:
        return sim.Drop(reset=fault == "drop-reset")
    if fault == "silence":
        return sim.Silence()
    if request.stream and (fault == "torn" or step.quirk in ("dribble", "late-reset")):
        written = FORMATS[arrival.target]
        return _bytes(written("soak", seen.json, lay_out(answer, ""), answer.at_limit), step)
    if request.stream and step.quirk == "rechunked" and arrival.target == "chat":
        return _rechunked(answer, Random(request.number))
    gate = live.released if step.waits else None
    fault = "close" if fault == "torn" else fault
    return sim.Reply(
        answer, step.delay, step.pace, fault, step.after, gate, step.quirk == "placeholders"
    )


def _bytes(answer: formats.Format, step: Try) -> sim.Raw:
    """A stream that is cut, or split, where no event ends."""
    opening, pieces = answer.opening(), answer.pieces()
    if step.fault:
        whole = opening + b"".join(islice(pieces, step.after))
        following = next(pieces, None) or answer.closing()
        return sim.Raw([whole + following[: _first_length(answer, following) * 2 // 3]])
    whole = opening + b"".join(pieces) + answer.closing()
    if step.quirk == "late-reset":
        has_usage = isinstance(answer, formats.Converse)  # In its end marker, which so stays.
        return sim.Raw(
            [whole if has_usage else whole.removesuffix(answer.end_marker)], then="reset"
        )
    size = len(whole) // 7 + 1
    return sim.Raw([whole[at : at + size] for at in range(0, len(whole), size)])


def _first_length(answer: formats.Format, events: bytes) -> int:
    if answer.stream_type == eventstream.CONTENT_TYPE:
        return int.from_bytes(events[:4])
    return len(re.split(rb"\n\r?\n", events)[0])


def _rechunked(answer: sim.Answer, dice: Random) -> sim.Raw:
    """Calls alone, cut as some other server would cut them. The checker knows them by their ids."""
    while not (habits := Habits.draw(dice)).keeps_ids:
        pass
    cut = chunks("chat", answer.calls, habits, dice)
    return sim.Raw([it.replace(b'reason":"stop"', b'reason":"tool_calls"') for it in cut])


def _history(body: dict[str, Any]) -> Any:
    return body.get("messages") or body.get("contents") or body["input"]


def _said(body: dict[str, Any]) -> str | None:
    turns = (it for it in _history(body) if it["role"] in ("assistant", "model"))
    return next((it.get("content") or it["parts"][0]["text"] for it in turns), None)
