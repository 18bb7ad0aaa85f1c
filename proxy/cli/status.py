"""`backstay status`."""

import time
from contextlib import suppress

from proxy.cli.client import AdminClient, JsonOption, RefusedError, UrlOption, decode
from proxy.cli.fleet import print_replicas
from proxy.cli.output import ago, counted, print_json, say, span, table
from proxy.core.admin import Status, TargetReport

_COLOURS = {"good": "green", "warn": "yellow", "bad": "red"}


def status(url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Show a running proxy and the health of its targets."""
    admin = AdminClient(url)
    answer = decode(admin.call("GET", "status"), dict[str, object])
    targets = list(admin.pages("targets"))
    if as_json:
        print_json({**answer, "targets": targets})
        return

    proxy = decode({"failing_tasks": [], **answer}, Status)  # An earlier release sends none.
    state = "ready" if proxy.ready else "draining"
    busy = counted(proxy.in_flight, "request")
    pinned = counted(sum(proxy.pinned_sessions.values()), "session")
    say(f"backstay {proxy.version} at {admin.url}: {state}, {busy} in flight, {pinned} pinned")
    for finding in (proxy.health.headline, *proxy.health.others) if proxy.health else ():
        say(finding.text, colour=_COLOURS[finding.level])
    with suppress(RefusedError):  # It may keep none.
        if problem := decode(admin.attempt("GET", "history"), dict[str, object]).get("problem"):
            say(str(problem), colour="red")
    if waiting := proxy.approvals_pending:
        say(
            f"{counted(waiting, 'call')} to approve: see `backstay approvals list`", colour="yellow"
        )
    if proxy.stopped_clients:
        say(f"Stopped clients: {', '.join(proxy.stopped_clients)}", colour="yellow")
    say()
    header = ("route", "target", "health", "in flight", "attempts", "failures", "last failure")
    table(header, map(_target_row, decode(targets, list[TargetReport])))
    if len(proxy.replicas) > 1:
        say()
        print_replicas(proxy.replicas)


def _target_row(target: TargetReport) -> tuple[object, ...]:
    last = f"{ago(target.last_failure_at)}, {target.last_error}" if target.last_failure_at else ""
    counts = target.in_flight, target.attempts, target.failures
    return target.route, target.name, _health(target), *counts, last


def _health(target: TargetReport) -> str:
    by_counts = "down" if not target.up else "up" if target.attempts else "unused"
    match target.health or by_counts:  # An earlier release sends none.
        case "down":
            wait = (target.down_until or 0) - time.time()
            return f"down, trial in {span(wait)}" if wait >= 1 else "down, trial due"
        case "untried":
            return f"not tried since {ago(target.tried_at or 0)}"
        case "silent":
            return f"not answering, {counted(target.unanswered, 'request')} given up"
        case "up" if target.sick_models:
            return f"up, but not for {', '.join(target.sick_models)}"
        case health:
            return health
