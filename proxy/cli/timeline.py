"""A session, told in order for a person at a terminal."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from proxy.cli.output import counted, say

EFFECTS = {
    "none": "none (no tool call reached the client)",
    "partial": "partial (tools ran, and every result came back)",
    "unknown": "unknown (a tool call may have run, and no result came back)",
}
_CALLS = {"answered": "answered", "delivered": "may have run", "withheld": "never left"}
_COLOURS = {"ok": "green", "failed": "red", "interrupted": "red"}
_INDENT = " " * 4


def print_timeline(session: Any) -> None:
    say(f"Session {session['id']}: {session['state']}")
    if session["parent"]:
        say(f"Child of {session['parent']}")
    say(f"Effects: {EFFECTS[session['effects']]}")
    for name, route in session["routes"].items():
        pin = f", pinned to {route['pinned']['target']}" if route["pinned"] else ""
        say(f"Route {name}: {counted(route['rescues'], 'rescue')} in the window{pin}")
    say()
    if dropped := session["turn_count"] - len(session["turns"]):
        say(f"({counted(dropped, 'earlier turn')} no longer kept)")
    for at, headline, colour, details in sorted(_entries(session), key=lambda entry: entry[0]):
        say(f"{_time(at)}  {headline}", colour=colour)
        for line in details:
            say(_INDENT + line)


def _entries(session: Any) -> Iterator[tuple[float, str, str, list[str]]]:
    for turn in session["turns"]:
        colour = _COLOURS.get(turn["outcome"], "yellow")
        yield turn["started_at"], _headline(turn), colour, list(_details(turn))
    for name, route in session["routes"].items():
        if pin := route["pinned"]:
            yield pin["since"], f"pinned to {pin['target']} on {name}{_until(pin)}", "cyan", []
    if stop := session["stop"]:
        with_whom = stop["session"] or f"client {stop['client']}"
        how = "" if stop["session"] == session["id"] else f" with {with_whom}"
        yield stop["since"], f"stopped{how}{_until(stop)}", "cyan", []


def _headline(turn: Any) -> str:
    why = turn["cancelled_by"] or turn["error"]
    parts = [f"{turn['outcome']} ({why})" if why else turn["outcome"], turn["model"]]
    if turn["target"]:
        parts.append(f"from {turn['target']} ({turn['routing']})")
    parts.append(f"{turn['duration']:.2f} s")
    if usage := turn["usage"]:
        read = usage["input"] + usage["cache_read"] + usage["cache_write"]
        parts.append(f"{read} tokens in, {usage['output']} out")
    return "  ".join(filter(None, parts))


def _details(turn: Any) -> Iterator[str]:
    if [each["result"] for each in turn["attempts"]] != ["ok"]:
        for each in turn["attempts"]:
            error = f": {each['error']}" if each.get("error") else ""
            result = f"{each['result']} in {each['duration']:.2f} s"
            yield f"attempt at {each['target']}: {result}{error}"
    if turn["partial_text"] is not None:
        yield from (f"| {line}" for line in turn["partial_text"].split("\n"))
    for call in turn["tool_calls"]:
        yield f"tool call {call['name']} ({call['id']}): {_CALLS[call['status']]}"


def _until(span: Any) -> str:
    return f", until {_time(span['until'])}" if span["until"] else ""


def _time(at: float) -> str:
    return datetime.fromtimestamp(at).strftime("%Y-%m-%d %H:%M:%S")
