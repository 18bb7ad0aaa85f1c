"""`backstay status`."""

import time
from typing import Any

from proxy.cli.client import Admin, JsonOption, UrlOption
from proxy.cli.output import ago, counted, print_json, say, span, table


def status(url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Show a running proxy and the health of its targets."""
    admin = Admin(url)
    proxy, targets = admin.call("GET", "status"), list(admin.pages("targets"))
    if as_json:
        print_json({**proxy, "targets": targets})
        return

    state = "ready" if proxy["ready"] else "draining"
    busy = counted(proxy["in_flight"], "request")
    pinned = counted(sum(proxy["pinned_sessions"].values()), "session")
    say(f"backstay {proxy['version']} at {admin.url}: {state}, {busy} in flight, {pinned} pinned")
    if waiting := proxy["approvals_pending"]:
        say(
            f"{counted(waiting, 'call')} to approve: see `backstay approvals list`", colour="yellow"
        )
    if proxy["stopped_clients"]:
        say(f"Stopped clients: {', '.join(proxy['stopped_clients'])}", colour="yellow")
    say()
    table(
        ("route", "target", "health", "in flight", "attempts", "failures", "last failure"),
        (
            (
                each["route"],
                each["name"],
                _health(each),
                each["in_flight"],
                each["attempts"],
                each["failures"],
                f"{ago(each['last_failure_at'])}, {each['last_error']}" if each["failures"] else "",
            )
            for each in targets
        ),
    )


def _health(target: Any) -> str:
    if not target["up"]:
        return f"down, trial in {span(target['down_until'] - time.time())}"
    if (target["last_failure_at"] or 0) > (target["last_success_at"] or 0):
        return "failing"
    return "up" if target["attempts"] else "unused"
