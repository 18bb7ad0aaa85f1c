"""`backstay approvals` and `backstay grants`."""

import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from proxy.cli import rule_trial
from proxy.cli.client import (
    AdminClient,
    JsonOption,
    RefusedError,
    UrlOption,
    decode,
    holder_of,
    print_answer,
)
from proxy.cli.output import ago, fail, listing, say, span
from proxy.core.admin import Deciding, Page
from proxy.core.approval import Approval, Decision, Grant
from proxy.core.shell import UNSEEN_CODE

app = typer.Typer(no_args_is_help=True, help="Decide on held tool calls, and try the rules.")
grants = typer.Typer(no_args_is_help=True, help="See and take back what has been granted.")

Id = Annotated[str, typer.Argument(metavar="ID")]

_ANSWERS = {typed: each for each in Decision for typed in (each.value, each[0])}
_POLL_SECONDS = 0.5


@app.command("list")
def list_approvals(url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Show each waiting call in full."""
    print_answer(
        AdminClient(url).whole_list("approvals"), Page[Approval], _print_approvals, as_json
    )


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
    body = Deciding(Decision.SESSION if session else Decision.ALWAYS if always else Decision.ONCE)
    answer = holder_of(approval, url).call("POST", "approvals", approval, body=body)
    print_answer(answer, Approval, _report, as_json)


@app.command()
def deny(
    approval: Id,
    reason: Annotated[str | None, typer.Option(help="The model is told this.")] = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Refuse a call."""
    body = Deciding(Decision.DENY, reason)
    answer = holder_of(approval, url).call("POST", "approvals", approval, body=body)
    print_answer(answer, Approval, _report, as_json)


@app.command()
def watch(url: UrlOption = None) -> None:
    """Ask about each call as it comes. Ctrl-C leaves the rest waiting."""
    admin = AdminClient(url)
    say(f"Watching {admin.url} for calls to approve.")
    with suppress(KeyboardInterrupt, EOFError):
        while True:
            # The list has every replica's calls, where the event stream has only one's.
            if waiting := decode(admin.call("GET", "approvals", limit=1), Page[Approval]).data:
                _prompt(admin, waiting[0])
            else:
                time.sleep(_POLL_SECONDS)


app.command()(rule_trial.test)


@grants.command("list")
def list_grants(url: UrlOption = None, as_json: JsonOption = False) -> None:
    """List the grants."""
    print_answer(AdminClient(url).whole_list("grants"), Page[Grant], _print_grants, as_json)


@grants.command()
def revoke(grant: Id, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Take a grant back."""
    answer = AdminClient(url).call("DELETE", "grants", grant)
    print_answer(answer, Grant, lambda revoked: say(f"Revoked {revoked.id}."), as_json)


def _print_approvals(pending: Page[Approval]) -> None:
    for approval in pending.data:
        _describe(approval)
    if not pending.data:
        say("Nothing is waiting.")


def _describe(approval: Approval) -> None:
    """The whole command, with a bar before each line so that none can pass for our own."""
    left = span(approval.expires_at - time.time())
    say(
        f"{approval.id}  {approval.tool}  in session {approval.session}  ({left} left)",
        colour="cyan",
    )
    for line in approval.command.split("\n"):
        say(f"  | {line}")
    for rule, reason in zip(approval.rules, approval.reasons, strict=True):
        say(f"  {rule}: {reason}", colour="yellow")


def _prompt(admin: AdminClient, approval: Approval) -> None:
    say()
    _describe(approval)
    _discard_typeahead()
    decision = None
    while decision is None:
        typed = input("  [o]nce, for the [s]ession, [a]lways, or [d]eny? ")
        decision = _ANSWERS.get(typed.strip().lower())
    reason = input("  Reason, for the model (optional): ") if decision is Decision.DENY else ""
    try:
        body = Deciding(decision, reason.strip() or None)
        _report(decode(admin.attempt("POST", "approvals", approval.id, body=body), Approval))
    except RefusedError as error:
        say(str(error), colour="yellow")


def _discard_typeahead() -> None:
    """A key pressed before a call was shown must not approve it."""
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _report(approval: Approval) -> None:
    if approval.decision is Decision.DENY:
        say(f"Denied {approval.id}.")
    elif approval.grant:
        say(f"Approved {approval.id}, with {approval.grant}.")
    elif approval.decision is Decision.ONCE:
        say(f"Approved {approval.id}.")
    else:
        say(f"Approved {approval.id}, but only once: nothing can be granted for such a call.")


def _print_grants(found: Page[Grant]) -> None:
    listing(("grant", "scope", "to", "made", "allows"), map(_grant_row, found.data), "No grants.")


def _grant_row(grant: Grant) -> tuple[str, ...]:
    to, allows = grant.client or "everyone", f"{grant.tool}: {grant.command}"
    if grant.scope is Decision.SESSION:
        rules = [rule for rule in grant.rules if rule not in UNSEEN_CODE]
        parts = [f"rules: {', '.join(rules)}"] if rules else []
        to, allows = grant.session or "", "; ".join(parts + [allows] * (rules != grant.rules))
    return grant.id, grant.scope, to, ago(grant.created_at), allows
