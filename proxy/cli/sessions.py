"""`backstay sessions`."""

import math
from collections.abc import Iterator
from typing import Annotated

import typer

from proxy.cli.client import AdminClient, JsonOption, LimitOption, UrlOption, decode, print_answer
from proxy.cli.output import ago, counted, fail, listing, local_time, print_json, say
from proxy.core.admin import Acted, ClientView, Page, SessionBudget, SessionState, SessionView
from proxy.core.session import Effects, Pin, Stop
from proxy.core.text import dollars
from proxy.core.turn import CallStatus, Outcome, Turn

app = typer.Typer(no_args_is_help=True, help="Look at sessions, and cancel, stop or cap them.")

Id = Annotated[str, typer.Argument(metavar="ID", help="The session's id.")]
OptionalId = Annotated[str | None, typer.Argument(metavar="[ID]", help="The session's id.")]
Client = Annotated[str | None, typer.Option(metavar="NAME", help="All of this client's sessions.")]

_EFFECTS = {
    Effects.NONE: "none (no tool call reached the client)",
    Effects.PARTIAL: "partial (tools ran, and every result came back)",
    Effects.UNKNOWN: "unknown (a tool call may have run, and no result came back)",
}
CALLS = {
    CallStatus.ANSWERED: "answered",
    CallStatus.DELIVERED: "may have run",
    CallStatus.WITHHELD: "never left",
}
COLOURS: dict[Outcome | None, str] = {
    Outcome.OK: "green",
    Outcome.FAILED: "red",
    Outcome.INTERRUPTED: "red",
}
_INDENT = " " * 4


@app.command("list")
def list_sessions(
    client: Client = None,
    state: Annotated[
        SessionState | None,
        typer.Option(metavar="STATE", help="idle, running, waiting or stopped."),
    ] = None,
    limit: LimitOption = 50,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the sessions, the newest first."""
    turns = None if as_json else 0
    answer = AdminClient(url).newest(limit, "sessions", client=client, state=state, turns=turns)
    print_answer(answer, Page[SessionView], _print_sessions, as_json)


@app.command()
def show(session: Id, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Show a session as a timeline of its turns."""
    found = AdminClient(url, session=session).call("GET", "sessions", session)
    print_answer(found, SessionView, _print_timeline, as_json)


@app.command()
def cancel(session: Id, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """End what a session has in flight. Its next request works."""
    _report(_post(url, session, "cancel"), "Cancelled", as_json)


@app.command()
def stop(
    session: OptionalId = None,
    client: Client = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cancel a session and its children, and refuse their requests until it is resumed."""
    answer = AdminClient(url, session=session).call("POST", *_subject(session, client), "stop")
    (_report if session else _report_client)(answer, "Stopped", as_json)


@app.command()
def resume(
    session: OptionalId = None,
    client: Client = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Lift a stop."""
    answer = AdminClient(url, session=session).call("POST", *_subject(session, client), "resume")
    (_report if session else _report_client)(answer, "Resumed", as_json)


@app.command(context_settings={"ignore_unknown_options": True})  # So that -1 is read as USD.
def budget(
    session: Id,
    usd: Annotated[float, typer.Argument(metavar="USD", help="The whole cap, in dollars.")],
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Set or raise what a session and its descendants may spend together."""
    if not 0 <= usd < math.inf:
        fail("USD must be a number of dollars, 0 or more, such as 20.", 2)
    print_answer(_post(url, session, "budget", {"usd": usd}), SessionView, _print_cap, as_json)


@app.command()
def unpin(session: Id, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Send a session back to its primary."""
    _report(_post(url, session, "unpin"), "Unpinned", as_json)


@app.command()
def delete(
    session: Id,
    history: Annotated[
        bool, typer.Option("--history", help="Also erase its past requests.")
    ] = False,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cancel a session and forget all about it, its stop and its cap included."""
    answer = AdminClient(url, session=session).call(
        "DELETE", "sessions", session, history="true" if history else None
    )
    _report(answer, "Deleted", as_json)


def _post(url: str | None, session: str, action: str, body: object = None) -> object:
    return AdminClient(url, session=session).call("POST", "sessions", session, action, body=body)


def _subject(session: str | None, client: str | None) -> tuple[str, str]:
    if bool(session) == bool(client):
        fail("Name either a session or a --client.", 2)
    return ("sessions", session) if session else ("clients", client or "")


def _report(answer: object, done: str, as_json: bool) -> None:
    if as_json:
        print_json(answer)
        return
    result = decode(answer, Acted)
    if not result.known:
        if done != "Stopped":
            fail(f"There is no session {result.id}.")
        say(
            f"There is no session {result.id} yet. It will be refused if it comes.", colour="yellow"
        )
        return
    say(f"{done} session {result.id}{_ended(result.cancelled)}.")
    if done == "Resumed" and result.state == "stopped":
        say("It is still under the stop of its parent or its client.", colour="yellow")
    elif done in ("Cancelled", "Stopped"):
        say(f"Effects: {_EFFECTS[result.effects]}")


def _report_client(answer: object, done: str, as_json: bool) -> None:
    def as_text(result: ClientView) -> None:
        say(f"{done} client {result.name}{_ended(result.cancelled)}.")

    print_answer(answer, ClientView, as_text, as_json)


def _print_cap(session: SessionView) -> None:
    if session.budget:
        say(f"Budget of session {session.id}: {_standing(session.budget)}")
    if session.parent:
        say(f"Any budget of its parent, {session.parent}, holds for it too.", colour="yellow")
    elif not (session.turn_count or session.children or session.state != "idle"):
        say("It has made no request yet.", colour="yellow")


def _standing(budget: SessionBudget) -> str:
    return f"{dollars(budget.spent)} of {dollars(budget.usd)} spent"


def _ended(requests: int) -> str:
    return f"; {counted(requests, 'request')} ended" if requests else ""


def _print_sessions(page: Page[SessionView]) -> None:
    header = ("session", "state", "turns", "effects", "routing", "last seen")
    listing(header, map(_row, page.data), "No sessions.", more=bool(page.next))


def _row(session: SessionView) -> tuple[object, ...]:
    routing = ", ".join(
        f"{name}: pinned to {route.pinned.target}"
        if route.pinned
        else f"{name}: {counted(route.rescues, 'rescue')}"
        for name, route in session.routes.items()
        if route.pinned or route.rescues
    )
    return (
        session.id,
        session.state,
        session.turn_count,
        session.effects,
        routing,
        ago(session.seen_at),
    )


def _print_timeline(session: SessionView) -> None:
    say(f"Session {session.id}: {session.state}")
    if session.parent:
        say(f"Child of {session.parent}")
    if session.budget:
        say(f"Budget: {_standing(session.budget)}")
    say(f"Effects: {_EFFECTS[session.effects]}")
    for name, route in session.routes.items():
        pin = f", pinned to {route.pinned.target}" if route.pinned else ""
        say(f"Route {name}: {counted(route.rescues, 'rescue')} in the window{pin}")
    say()
    if dropped := session.turn_count - len(session.turns):
        say(f"({counted(dropped, 'earlier turn')} no longer kept)")
    for at, title, colour, details in sorted(_entries(session), key=lambda entry: entry[0]):
        say(f"{local_time(at)}  {title}", colour=colour)
        for line in details:
            say(_INDENT + line)


def _entries(session: SessionView) -> Iterator[tuple[float, str, str, list[str]]]:
    for turn in session.turns:
        colour = COLOURS.get(turn.outcome, "yellow")
        yield turn.started_at, headline(turn), colour, list(_details(turn))
    for name, route in session.routes.items():
        if pin := route.pinned:
            yield pin.since, f"pinned to {pin.target} on {name}{_until(pin)}", "cyan", []
    if stop := session.stop:
        with_whom = stop.session or f"client {stop.client}"
        how = "" if stop.session == session.id else f" with {with_whom}"
        yield stop.since, f"stopped{how}{_until(stop)}", "cyan", []


def outcome_of(turn: Turn) -> str:
    """As in `failed (timeout)`."""
    why = turn.cancelled_by or turn.error
    return f"{turn.outcome} ({why})" if why else turn.outcome or ""


def headline(turn: Turn) -> str:
    parts = [outcome_of(turn), turn.model]
    if turn.target:
        parts.append(f"from {turn.target} ({turn.routing})")
    parts.append(f"{turn.duration:.2f} s")
    if usage := turn.usage:
        parts.append(f"{usage.prompt} tokens in, {usage.output} out")
    return "  ".join(filter(None, parts))


def _details(turn: Turn) -> Iterator[str]:
    if [each.result for each in turn.attempts] != ["ok"]:
        for each in turn.attempts:
            error = f": {each.error}" if each.error else ""
            result = f"{each.result} in {each.duration:.2f} s"
            yield f"attempt at {each.target}: {result}{error}"
    if turn.partial_text is not None:
        yield from (f"| {line}" for line in turn.partial_text.split("\n"))
    for call in turn.tool_calls:
        yield f"tool call {call.name} ({call.id}): {CALLS[call.status]}"


def _until(span: Pin | Stop) -> str:
    return f", until {local_time(span.until)}" if span.until else ""
