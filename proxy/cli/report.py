"""`backstay report`: what a person wants to know of a run in the morning."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec
import typer

from proxy.cli import times
from proxy.cli.client import AdminClient, JsonOption, RefusedError, UrlOption, decode, print_answer
from proxy.cli.history import command_of, decision_of, details_of
from proxy.cli.output import counted, fail, local_time, print_json, say, span, table
from proxy.core.admin import Page, SessionBudget
from proxy.core.history import AuditEntry, Outage, Report, RequestRecord, Run, TargetTotals, Totals
from proxy.core.runs import Exit
from proxy.core.text import dollars, shorten
from proxy.core.turn import CallStatus, Outcome

_USUAL_PERIOD = "24h"
_MOST_RUNS = 10
_MOST_LINES = 10
"""Of a section, so that it fits one screen. Held calls are all shown."""
_UNTRIED_SECONDS = 900
_FINISHED = "finished", "green"


def report(
    session: Annotated[
        str | None, typer.Argument(metavar="[SESSION]", help="Default: the last day's runs.")
    ] = None,
    since: times.Since = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tell how a run ended, what it cost, what failed, and what was held or may have run."""
    admin = AdminClient(url, session=session)
    if session is not None:
        answer = None if url else _stored_report(admin, session, since)
        answer = answer or admin.call("GET", "sessions", session, "report", since=since)
        return print_answer(answer, Report, print_report, as_json)
    since = since or _USUAL_PERIOD
    if url or admin.is_up() or not (stored := _stored_reports(since)):
        runs = decode(admin.newest(_MOST_RUNS, "runs", since=since), Page[Run])
        ids, more = [run.id for run in runs.data], runs.next
        answers = [admin.call("GET", "sessions", each, "report", since=since) for each in ids]
    else:
        answers, more = stored.data, stored.next
    if as_json:
        return print_json({"data": answers, "next": more})
    match decode(answers, list[Report]):
        case []:
            say("No runs in that time.")
        case [only]:
            print_report(only)
        case several:
            _print_several(several, more=bool(more))
    return None


def _stored_report(admin: AdminClient, session: str, since: str | None) -> object:
    """From a history on this machine, unless the proxy that is running knows the session."""
    with suppress(RefusedError):
        if admin.is_up() and admin.find("sessions", session, "report"):
            return None
    from proxy.cli import stored

    places = stored.histories(session)
    if (found := stored.report_of(places, session, since)) is None and places and not admin.is_up():
        fail("No session in the history has this id. A run is in it from its first request.")
    return msgspec.to_builtins(found)


def _stored_reports(since: str) -> Page[object] | None:
    from proxy.cli import stored

    if not (places := stored.histories(None)):
        return None
    found = msgspec.to_builtins(stored.newest_reports(places, since, _MOST_RUNS + 1))
    return Page(found[:_MOST_RUNS], str(_MOST_RUNS) if found[_MOST_RUNS:] else None)


def print_report(run: Report) -> None:
    ending, colour = _ending(run)
    say(f"Run {run.id}: {ending}", colour=colour)
    helpers = f", with {counted(number, 'sub-agent')}" if (number := _sub_agents(run)) else ""
    took = span(run.seen_at - run.started_at)
    say(f"{local_time(run.started_at)} to {local_time(run.seen_at)} ({took}){helpers}")
    say(f"{dollars(run.usd, run.unpriced)} for {_requests(run)}")
    if run.budget:
        say(against_cap(run.budget))
    if run.targets:
        say()
        rows = [*map(_target_row, run.targets)]
        if rest := run.requests - sum(it.requests for it in run.targets):
            rows.append(("-", "(none)", f"{rest:,}", "-", "-", "-", "-"))
        table(("model", "target", "requests", "tokens in", "cached", "out", "cost"), rows)
    _print_sections([run])


def _print_several(runs: list[Report], *, more: bool) -> None:
    rows = (
        (it.id, local_time(it.seen_at), it.requests, dollars(it.usd, it.unpriced), _ending(it)[0])
        for it in runs
    )
    table(("run", "last seen", "requests", "cost", "ending"), rows)
    usd, unpriced = sum(it.usd or 0 for it in runs), sum(it.unpriced for it in runs)
    which = f"{'the newest ' * more}{len(runs)} runs"
    say(f"{dollars(usd, unpriced)} for {which}. For one: backstay report RUN")
    _print_sections(runs)


def against_cap(budget: SessionBudget) -> str:
    return f"{dollars(budget.spent)} spent of a cap of {dollars(budget.usd)}"


def ending_of(command: Exit) -> tuple[str, str]:
    if command.signal:
        return f"interrupted by {'Ctrl-C' if command.signal == 'SIGINT' else command.signal}", "red"
    return (f"failed with exit code {command.code}", "red") if command.code else _FINISHED


def _ending(run: Report) -> tuple[str, str]:
    last = run.last_request
    if run.stop and run.stop.by == "loop":
        return f"stopped in a loop at {local_time(run.stop.since)}", "red"
    if run.stop:
        by = f" by {run.stop.by}" if run.stop.by else ""
        return f"stopped{by} at {local_time(run.stop.since)}", "red"
    if run.waiting:
        return "waiting for a decision; see `backstay approvals list`", "yellow"
    if run.state == "running":
        return "still running", "cyan"
    if last and last.error == "budget_exceeded":
        is_own = run.budget and any(
            it.type == "budget.exceeded" and it.data.get("session") for it in run.events
        )
        return ("cap reached" if is_own else "refused, since a budget is spent"), "red"
    if last and last.error == "price_unknown":
        return f"refused, since a budget needs a price for {last.model}; set its `price`", "red"
    told, colour = _last_word(last)
    if run.exit is None:
        return told, colour
    ending = ending_of(run.exit)
    if run.exit.signal or colour == "green":
        return ending
    return f"{ending[0]}; {told}", colour if ending == _FINISHED else ending[1]


def _last_word(last: RequestRecord | None) -> tuple[str, str]:
    if last is None:
        return "no request has ended", "yellow"
    if last.outcome is not Outcome.OK:
        why = last.cancelled_by or last.error
        return f"its last request was not answered: {last.outcome}{f' ({why})' * bool(why)}", "red"
    if any(call.status is not CallStatus.WITHHELD for call in last.tool_calls):
        return "ended on a call that had no result", "yellow"
    if last.tool_calls and not _went_on(last):
        return "ended on a call that was withheld", "yellow"
    return "ended with an answer", "green"


def _went_on(denied: RequestRecord) -> bool:
    """Whether the model was asked again after the denial, and then called nothing."""
    from proxy.approvals.follow_up import MOST_FOLLOW_UPS

    answers = sum(attempt.result == "ok" for attempt in denied.attempts)
    return 1 < answers <= MOST_FOLLOW_UPS or answers > len(denied.tool_calls)


def _sub_agents(run: Report) -> int:
    """Under a run's base URL, the agent's own session is the run's child."""
    return max(len(run.children) - (not run.sessions[0].requests), 0)


def _requests(totals: Totals) -> str:
    kinds = {"rescued": totals.rescues, "failed": totals.failures, "refused": totals.refusals}
    among = ", ".join(f"{number} {name}" for name, number in kinds.items() if number)
    return counted(totals.requests, "request") + f": {among}" * bool(among)


def _target_row(it: TargetTotals) -> tuple[str, ...]:
    counts = it.requests, it.tokens.prompt, it.tokens.cache_read, it.tokens.output
    return it.model, it.target, *map("{:,}".format, counts), dollars(it.usd, it.unpriced)


def _print_sections(runs: list[Report]) -> None:
    def line(at: float | str, text: str, run: Report, session: object) -> str:
        where = f"  [{session}]" if session not in (run.id, None) and _sub_agents(run) else ""
        where = where or f"  [{run.id}]" * (len(runs) > 1)
        return f"{local_time(at)}  {shorten(text, 200)}{where}"

    trouble = {_outage(outage) for run in runs for outage in run.outages}
    held, logged, unanswered, others = [], [], [], []
    for run in runs:
        for pin in run.pins:
            trouble.add(
                line(pin["timestamp"], f"pinned to {pin.get('target')}", run, pin.get("session"))
            )
        for it in (*run.decisions, *run.waiting):
            text = f"{decision_of(it)} ({', '.join(it.get('rules') or ())}): {command_of(it)}"
            held.append(line(it.get("timestamp") or it["created_at"], text, run, it.get("session")))
        for it in run.logged:
            text = f"{', '.join(it['rules'])}: {command_of(it)}"
            logged.append(line(it["timestamp"], text, run, it.get("session")))
        for call in run.tool_calls:
            if call.status is CallStatus.DELIVERED:
                text = f"{call.name} {call.arguments or f'({call.id})'}"
                unanswered.append(line(call.at, text, run, call.session))
        for event in run.events:
            if not _is_told_elsewhere(event):
                others.append(
                    line(event.timestamp, _told(event, run), run, event.data.get("session"))
                )
    _section("Outages and pins", sorted(trouble), _MOST_LINES)
    _section("Held calls", held, len(held))
    _section("Logged by a rule", logged, _MOST_LINES)
    _section("May have run, since no result came back", unanswered, _MOST_LINES)
    _section("Also", others, _MOST_LINES)
    say()
    if ran := sum(call.status is CallStatus.ANSWERED for run in runs for call in run.tool_calls):
        say(f"{counted(ran, 'tool call')} ran and reported back.")
    if cut := sorted({name for run in runs for name in run.truncated}):
        say(f"Only the newest of these are shown: {', '.join(cut)}.", colour="yellow")
    elif not (trouble or held or unanswered):
        say("No outage, no held call, and no call without a result.")


def _is_told_elsewhere(event: AuditEntry) -> bool:
    if event.type == "budget.warning":  # One request can pass both marks.
        return bool(event.data["spent"] >= event.data["usd"])
    return event.type in ("admin.action", "grant.created")


def _told(event: AuditEntry, run: Report) -> str:
    it = event.data
    match event.type:
        case "session.looping":
            at = datetime.fromisoformat(event.timestamp).timestamp()
            calls = [c for c in run.tool_calls if c.session == it["session"] and c.at <= at]
            last = f", last with {calls[-1].arguments}" if calls and calls[-1].arguments else ""
            return f"went in a loop {it['repeats']} times: {', '.join(it['tools'])}{last}"
        case "session.stopped":
            return "stopped"
        case "budget.warning" | "budget.exceeded":
            spent = against_cap(SessionBudget(it["usd"], it["spent"]))
            return f"{'near the cap' if event.type == 'budget.warning' else 'at the cap'}: {spent}"
    return f"{event.type} {details_of(event)}".rstrip()


def _outage(it: Outage) -> str:
    """The next answer tells when it ended only if the target was still being tried."""
    if it.ended_at is None:
        lasted = "and has not answered since"
    elif it.ended_at - it.last_failure_at < _UNTRIED_SECONDS:
        lasted = f"for {span(it.ended_at - it.started_at)}"
    else:
        lasted = f"for at least {span(it.last_failure_at - it.started_at)}"
    cause = " ".join(filter(None, (it.reason, str(it.status or ""))))
    return f"{local_time(it.started_at)}  {it.target} ({it.model}) failed {lasted}: {cause}"


def _section(title: str, lines: Sequence[str], most: int) -> None:
    if lines:
        say()
        say(title, colour="cyan")
        if len(lines) > most:
            say(f"  ({len(lines) - most} earlier; see --json)")
        # By the time alone, so that what happened within a second stays in its order.
        for each in sorted(lines, key=lambda line: line.partition("  ")[0])[-most:]:
            say(f"  {each}")
