"""`backstay sessions`."""

from itertools import islice
from typing import Annotated, Any, Literal

import typer

from proxy.cli.client import Admin, JsonOption, UrlOption
from proxy.cli.output import ago, counted, fail, print_json, say, table
from proxy.cli.timeline import EFFECTS, print_timeline

app = typer.Typer(no_args_is_help=True, help="Look at sessions, and cancel or stop them.")

State = Literal["idle", "running", "waiting", "stopped"]
Id = Annotated[str, typer.Argument(metavar="ID", help="The session's id.")]
OptionalId = Annotated[str | None, typer.Argument(metavar="[ID]", help="The session's id.")]
Client = Annotated[str | None, typer.Option(metavar="NAME", help="All of this client's sessions.")]


@app.command("list")
def list_sessions(
    client: Client = None,
    state: Annotated[
        State | None, typer.Option(metavar="STATE", help="idle, running, waiting or stopped.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to show.")] = 50,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the sessions, the newest first."""
    turns = None if as_json else 0
    pages = Admin(url).pages("sessions", client=client, state=state, turns=turns, limit=100)
    *sessions, extra = [*islice(pages, limit), next(pages, None)]
    if as_json:
        print_json({"data": sessions, "next": repr(sessions[-1]["created_at"]) if extra else None})
    elif not sessions:
        say("No sessions.")
    else:
        table(("session", "state", "turns", "effects", "routing", "last seen"), map(_row, sessions))
        if extra:
            say("There are more; raise --limit.")


@app.command()
def show(session: Id, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Show a session as a timeline of its turns."""
    found = Admin(url).call("GET", "sessions", session)
    (print_json if as_json else print_timeline)(found)


@app.command()
def cancel(session: Id, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """End what a session has in flight. Its next request works."""
    _report(Admin(url).call("POST", "sessions", session, "cancel"), "Cancelled", as_json)


@app.command()
def stop(
    session: OptionalId = None,
    client: Client = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cancel a session and its children, and refuse their requests until it is resumed."""
    _report(Admin(url).call("POST", *_subject(session, client), "stop"), "Stopped", as_json)


@app.command()
def resume(
    session: OptionalId = None,
    client: Client = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Lift a stop."""
    _report(Admin(url).call("POST", *_subject(session, client), "resume"), "Resumed", as_json)


@app.command()
def unpin(session: Id, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Send a session back to its primary."""
    _report(Admin(url).call("POST", "sessions", session, "unpin"), "Unpinned", as_json)


@app.command()
def delete(session: Id, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Cancel a session and forget all about it, its stop included."""
    _report(Admin(url).call("DELETE", "sessions", session), "Deleted", as_json)


def _subject(session: str | None, client: str | None) -> tuple[str, str]:
    if bool(session) == bool(client):
        fail("Name either a session or a --client.", 2)
    return ("sessions", session) if session else ("clients", client or "")


def _report(result: Any, done: str, as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    name = f"session {result['id']}" if "id" in result else f"client {result['name']}"
    if not result.get("known", True):
        if done != "Stopped":
            fail(f"There is no {name}.")
        say(f"There is no {name} yet. It will be refused if it comes.", colour="yellow")
        return
    ended = f"; {counted(result['cancelled'], 'request')} ended" if result["cancelled"] else ""
    say(f"{done} {name}{ended}.")
    if done == "Resumed" and result.get("state") == "stopped":
        say("It is still under the stop of its parent or its client.", colour="yellow")
    elif done in ("Cancelled", "Stopped") and "effects" in result:
        say(f"Effects: {EFFECTS[result['effects']]}")


def _row(session: Any) -> tuple[object, ...]:
    routing = ", ".join(
        f"{name}: pinned to {route['pinned']['target']}"
        if route["pinned"]
        else f"{name}: {counted(route['rescues'], 'rescue')}"
        for name, route in session["routes"].items()
        if route["pinned"] or route["rescues"]
    )
    plain = (session[key] for key in ("id", "state", "turn_count", "effects"))
    return (*plain, routing, ago(session["seen_at"]))
