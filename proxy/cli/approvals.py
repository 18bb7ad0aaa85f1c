"""`backstay approvals` and `backstay grants`."""

import sys
import time
from contextlib import suppress
from typing import Annotated, Any

import typer

from proxy.cli.client import Admin, JsonOption, RefusedError, UrlOption
from proxy.cli.output import ago, fail, print_json, say, span, table
from proxy.core.shell import UNSEEN_CODE

app = typer.Typer(no_args_is_help=True, help="Decide on tool calls that are being held.")
grants = typer.Typer(no_args_is_help=True, help="See and take back what has been granted.")

Id = Annotated[str, typer.Argument(metavar="ID")]

_ANSWERS = {"o": "once", "s": "session", "a": "always", "d": "deny"}


@app.command("list")
def list_approvals(url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Show each waiting call in full."""
    pending = list(Admin(url).pages("approvals"))
    if as_json:
        print_json({"data": pending, "next": None})
        return
    for approval in pending:
        _describe(approval)
    if not pending:
        say("Nothing is waiting.")


@app.command()
def approve(
    approval: Id,
    session: Annotated[
        bool, typer.Option("--session", help="Also grant its rules to its session.")
    ] = False,
    always: Annotated[
        bool, typer.Option("--always", help="Also grant this exact call to its client.")
    ] = False,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Let a call through."""
    if session and always:
        fail("Give either --session or --always, not both.", 2)
    body = {"decision": "session" if session else "always" if always else "once"}
    (print_json if as_json else _report)(Admin(url).call("POST", "approvals", approval, body=body))


@app.command()
def deny(
    approval: Id,
    reason: Annotated[str | None, typer.Option(help="The model is told this.")] = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Refuse a call."""
    body = {"decision": "deny", "reason": reason}
    (print_json if as_json else _report)(Admin(url).call("POST", "approvals", approval, body=body))


@app.command()
def watch(url: UrlOption = None) -> None:
    """Ask about each call as it comes. Ctrl-C leaves the rest waiting."""
    admin = Admin(url)
    say(f"Watching {admin.url} for calls to approve.")
    with suppress(KeyboardInterrupt, EOFError):
        while True:
            # Listening starts before the list is read, so that no call falls between the two.
            with admin.events() as events, suppress(OSError):
                waiting = admin.call("GET", "approvals", limit=1)["data"]
                if not waiting:
                    any(line == b"event: approval.requested\n" for line in events)
            for approval in waiting:
                _prompt(admin, approval)


@grants.command("list")
def list_grants(url: UrlOption = None, as_json: JsonOption = False) -> None:
    """List the grants."""
    found = list(Admin(url).pages("grants"))
    if as_json:
        print_json({"data": found, "next": None})
    elif not found:
        say("No grants.")
    else:
        table(("grant", "scope", "to", "made", "allows"), map(_grant_row, found))


@grants.command()
def revoke(grant: Id, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Take a grant back."""
    revoked = Admin(url).call("DELETE", "grants", grant)
    if as_json:
        print_json(revoked)
    else:
        say(f"Revoked {revoked['id']}.")


def _describe(approval: Any) -> None:
    """The whole command, with a bar before each line so that none can pass for our own."""
    left = span(approval["expires_at"] - time.time())
    say(
        f"{approval['id']}  {approval['tool']}  in session {approval['session']}  ({left} left)",
        colour="cyan",
    )
    for line in approval["command"].split("\n"):
        say(f"  | {line}")
    for rule, reason in zip(approval["rules"], approval["reasons"], strict=True):
        say(f"  {rule}: {reason}", colour="yellow")


def _prompt(admin: Admin, approval: Any) -> None:
    say()
    _describe(approval)
    _discard_typeahead()
    answer = ""
    while answer not in _ANSWERS.values():
        typed = input("  [o]nce, for the [s]ession, [a]lways, or [d]eny? ").strip().lower()
        answer = _ANSWERS.get(typed, typed)
    reason = input("  Reason, for the model (optional): ") if answer == "deny" else ""
    try:
        body = {"decision": answer, "reason": reason.strip() or None}
        _report(admin.attempt("POST", "approvals", approval["id"], body=body))
    except RefusedError as error:
        say(str(error), colour="yellow")


def _discard_typeahead() -> None:
    """A key pressed before a call was shown must not approve it."""
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _report(approval: Any) -> None:
    if approval["decision"] == "deny":
        say(f"Denied {approval['id']}.")
    elif approval["grant"]:
        say(f"Approved {approval['id']}, with {approval['grant']}.")
    elif approval["decision"] == "once":
        say(f"Approved {approval['id']}.")
    else:
        say(f"Approved {approval['id']}, but only once: nothing can be granted for such a call.")


def _grant_row(grant: Any) -> tuple[str, ...]:
    to, allows = grant["client"] or "everyone", f"{grant['tool']}: {grant['command']}"
    if grant["scope"] == "session":
        rules = [rule for rule in grant["rules"] if rule not in UNSEEN_CODE]
        parts = [f"rules: {', '.join(rules)}"] if rules else []
        to, allows = grant["session"], "; ".join(parts + [allows] * (rules != grant["rules"]))
    return grant["id"], grant["scope"], to, ago(grant["created_at"]), allows
