"""`backstay status`."""

from proxy.cli.admin import Admin, JsonOption, UrlOption
from proxy.cli.output import ago, counted, print_json, say, table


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
        ("route", "target", "health", "attempts", "failures", "last failure"),
        (
            (
                each["route"],
                each["name"],
                "unused" if not each["attempts"] else "up" if each["up"] else "failing",
                each["attempts"],
                each["failures"],
                f"{ago(each['last_failure_at'])}, {each['last_error']}" if each["failures"] else "",
            )
            for each in targets
        ),
    )
