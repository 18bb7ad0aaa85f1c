"""`backstay requests` and `backstay audit`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from proxy.cli import times
from proxy.cli.client import AdminClient, JsonOption, LimitOption, UrlOption, print_answer
from proxy.cli.output import listing, local_time, say
from proxy.cli.sessions import CALLS, COLOURS, headline, outcome_of
from proxy.core.admin import Page
from proxy.core.history import AuditEntry, RequestRecord
from proxy.core.text import dollars
from proxy.core.turn import Outcome, Routing

requests = typer.Typer(help="Look up past requests. With no command, list them.")

Filter = Annotated[str | None, typer.Option(metavar="NAME", help="Only this one's.")]
SessionFilter = Annotated[str | None, typer.Option(metavar="ID", help="Only this session's.")]

_DECIDED = {"once": "allowed", "session": "allowed for the session", "always": "allowed always"}
_IN_COLUMNS = ("session", "client")


def list_requests(
    context: typer.Context,
    session: SessionFilter = None,
    client: Filter = None,
    route: Filter = None,
    target: Filter = None,
    outcome: Annotated[
        Outcome | None, typer.Option(case_sensitive=False, help="How they ended.")
    ] = None,
    routing: Annotated[
        Routing | None, typer.Option(case_sensitive=False, help="Why their target answered.")
    ] = None,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME[=VALUE]", help="Only those with this tag.")
    ] = None,
    since: times.Since = None,
    until: times.Until = None,
    limit: LimitOption = 50,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List past requests, the newest first."""
    if context.invoked_subcommand:
        # Else they would be dropped in silence.
        if "COMMANDLINE" in _sources(context):
            raise typer.BadParameter(f"put options after `{context.invoked_subcommand}`")
        return
    who = {"session": session, "client": client, "route": route, "target": target, "tag": tag}
    how = {"outcome": outcome, "routing": routing, "since": since, "until": until}
    answer = AdminClient(url).newest(limit, "requests", **who, **how)
    print_answer(answer, Page[RequestRecord], _print_requests, as_json)


requests.callback(invoke_without_command=True)(list_requests)
requests.command("list")(list_requests)


@requests.command()
def show(
    request: Annotated[
        str, typer.Argument(metavar="ID", help="backstay's, the caller's or a provider's.")
    ],
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show one request, with its attempts and tool calls."""
    print_answer(
        AdminClient(url).call("GET", "requests", request), RequestRecord, _print_request, as_json
    )


def audit(
    kind: Annotated[
        str | None,
        typer.Option("--type", metavar="GLOB", help="Such as approval.* or session.stopped."),
    ] = None,
    session: SessionFilter = None,
    client: Filter = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="A part of any value.")] = None,
    since: times.Since = None,
    until: times.Until = None,
    limit: LimitOption = 50,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List decisions, grants, pins, stops, outages and admin actions, the newest first."""
    wanted = {"type": kind, "session": session, "client": client, "search": search}
    answer = AdminClient(url).newest(limit, "audit", since=since, until=until, **wanted)
    print_answer(answer, Page[AuditEntry], _print_audit, as_json)


def decision_of(held: Mapping[str, Any]) -> str:
    """As in `denied by alice`."""
    decision, by = held.get("decision"), held.get("decided_by")
    what = "denied" if decision == "deny" else _DECIDED.get(str(decision), decision or "waiting")
    return f"{what} by {by}" if by else str(what)


def command_of(held: Mapping[str, Any]) -> str:
    return str(held.get("command") or f"{held.get('tool')} (its arguments were not kept)")


def details_of(entry: AuditEntry) -> str:
    if entry.type == "approval.resolved":
        return f"{decision_of(entry.data)}: {command_of(entry.data)}"
    fields = {name: it for name, it in entry.data.items() if name not in _IN_COLUMNS}
    fields |= fields.pop("params", {})
    return " ".join(
        f"{name}={','.join(map(str, it)) if isinstance(it, list) else it}"
        for name, it in fields.items()
        if it
    )


def _sources(context: typer.Context) -> list[str]:
    return [
        source.name for name in context.params if (source := context.get_parameter_source(name))
    ]


def _print_requests(page: Page[RequestRecord]) -> None:
    header = ("time", "id", "outcome", "target", "routing", "cost", "model", "session")
    listing(header, map(_request_row, page.data), "No requests.", more=bool(page.next))


def _request_row(it: RequestRecord) -> tuple[object, ...]:
    named = (it.target, it.routing, _cost(it), it.model, it.session)
    return local_time(it.started_at), it.id, outcome_of(it), *(each or "-" for each in named)


def _print_audit(page: Page[AuditEntry]) -> None:
    header, rows = ("time", "type", "of", "details"), map(_audit_row, page.data)
    listing(header, rows, "Nothing in the audit trail.", more=bool(page.next))


def _audit_row(it: AuditEntry) -> tuple[object, ...]:
    subject = it.data.get("session") or it.data.get("client") or "-"
    return local_time(it.timestamp), it.type, subject, details_of(it)


def _print_request(it: RequestRecord) -> None:
    say(f"Request {it.id}, at {local_time(it.started_at)}")
    say(headline(it), colour=COLOURS.get(it.outcome, "yellow"))
    facts = {
        "Session": it.session,
        "Client": it.client,
        "Route": it.route,
        "Caller's id": it.caller_id,
        "Tags": ", ".join(f"{name}={value}" for name, value in it.tags.items()),
        "Dropped": ", ".join(it.dropped),
        "Cost": _cost(it),
    }
    for name, value in facts.items():
        if value:
            say(f"{name}: {value}")
    for each in it.attempts:
        result = (
            f"{each.result}{f' ({each.status})' if each.status else ''} in {each.duration:.2f} s"
        )
        known_as = f", its id {each.provider_id}" if each.provider_id else ""
        error = f": {each.error}" if each.error else ""
        after = max(each.started_at - it.started_at, 0)
        say(f"+{after:.2f} s  {each.target}: {result}{known_as}{error}")
    for call in it.tool_calls:
        status = "delivered" if call.status == "delivered" else CALLS[call.status]
        say(f"tool call {call.name} ({call.id}): {status}  {call.arguments or ''}".rstrip())


def _cost(record: RequestRecord) -> str:
    return dollars(record.usd, sum(each.unpriced for each in record.attempts))
