"""`backstay approvals test`."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from proxy.cli import times
from proxy.cli.client import AdminClient, UrlOption, decode
from proxy.cli.config import ConfigOption, exit_on_bad_config, named_config
from proxy.cli.output import counted, fail, local_time, print_json, say, table, warn
from proxy.core.history import AuditEntry, RequestRecord

if TYPE_CHECKING:
    from proxy.approvals.trial import Comparison, Trial, Verdict
    from proxy.config import Config
    from proxy.history.database import Database

_RESOLVED = "approval.resolved"
_PAGE = 1000
_COLOURS = {"pass": "green", "ask": "yellow", "deny": "red"}


def test(
    command: Annotated[
        str | None,
        typer.Argument(metavar="[COMMAND]", help="A command line, or a tool's arguments as JSON."),
    ] = None,
    tool: Annotated[str, typer.Option(metavar="NAME", help="The tool that is called.")] = "Bash",
    since: times.Since = None,
    config: ConfigOption = None,
    url: UrlOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what the rules make of a command, or with --since of past calls. Nothing is run."""
    from proxy.approvals.trial import Trial, typed_call
    from proxy.config import locator

    if (command is None) == (since is None):
        fail("Give either a command in quotes, or --since.", 2)
    path = named_config(config) or locator.saved_config()
    loaded = _rules_in(path, with_history=since is not None)
    trial = Trial(loaded)
    if since is not None:
        result = _compare(trial, loaded, since, url)
        _print_comparison(result, as_json)
    else:
        try:
            call = typed_call(tool, command or "")
        except ValueError as error:
            fail(f"--tool: {error}.", 2)
        _print_verdict(trial.judge(call), as_json)
    if not as_json:
        say(f"By {path or 'the shell and files presets, as there is no config'}.", err=True)


def _rules_in(path: Path | None, *, with_history: bool) -> "Config":
    from proxy.config import ConfigError, load_config, parse_config
    from proxy.config.load import STAND_IN

    if path is None:
        return parse_config({**STAND_IN, "approvals": {"presets": ["shell", "files"]}})
    with exit_on_bad_config():
        try:
            config = load_config(path, only=("approvals", "listen", "state", "history"))
        except ConfigError:
            if with_history:
                raise
            # A command can be judged without the stores, whose variables may be unset here.
            config = load_config(path, only=("approvals",))
    if config.approvals is None:
        say(f"{path} has no `approvals`, so every call passes.", colour="yellow", err=True)
    return config


def _compare(trial: "Trial", config: "Config", since: str, url: str | None) -> "Comparison":
    """A running proxy is asked, since its history may not be where this config would put one."""
    from proxy.config import locator

    if (url or locator.saved_url()) and _is_up(admin := AdminClient(url)):
        entries = admin.pages("audit", type=_RESOLVED, since=since, limit=_PAGE)
        decisions = {it.data["id"]: it.data for it in decode([*entries], list[AuditEntry])}
        requests = admin.pages("requests", since=since, limit=_PAGE)
        return trial.compare((decode(it, RequestRecord) for it in requests), decisions)
    return _compare_stored(trial, config, since)


def _is_up(admin: AdminClient) -> bool:
    if not (is_up := admin.is_up()):
        warn(f"No proxy answers at {admin.url}, so the config's history is read.")
    return is_up


def _compare_stored(trial: "Trial", config: "Config", since: str) -> "Comparison":
    from proxy.core.failure import ProxyError
    from proxy.history import HistoryError, audit
    from proxy.history.keeper import connect
    from proxy.history.schema import LAST_KEY, key_at
    from proxy.server.admin.times import period

    if (place := config.history_store) is None:
        fail("This config keeps no history, so there are no calls to try.")
    if isinstance(place, Path) and not place.exists():
        fail(f"There is no history at {place} yet, so there are no calls to try.")
    try:
        first = key_at(period(since, "", time.time())[0])
        with closing(connect(place)) as db, db.transaction(writing=False):
            entries = audit.matching(db, LAST_KEY, first, LAST_KEY, types=[_RESOLVED])
            decisions: dict[str, Any] = {it.data["id"]: it.data for _, it in entries}
            return trial.compare(_stored_requests(db, first, LAST_KEY), decisions)
    except (HistoryError, ProxyError) as error:
        fail(str(error))


def _stored_requests(db: "Database", first: int, before: int) -> Iterator[RequestRecord]:
    from proxy.history import requests

    while page := requests.matching(db, {}, _PAGE, first, before):
        before = page[-1][0]
        yield from (record for _, record in page)


def _print_verdict(verdict: "Verdict", as_json: bool) -> None:
    if as_json:
        print_json({"action": verdict.action, "rules": [it.name for it in verdict.rules]})
        return
    say(verdict.action, colour=_COLOURS[verdict.action])
    for rule in verdict.rules:
        say(f"  {rule.name} ({rule.action}): {rule.reason}")


def _print_comparison(result: "Comparison", as_json: bool) -> None:
    if as_json:
        print_json(msgspec.to_builtins(result))
        return
    if result.changes:
        rows = (
            (local_time(it.at), it.was, it.action, ",".join(it.rules), it.tool, it.command)
            for it in result.changes
        )
        table(("time", "was", "now", "rules", "tool", "command"), rows)
    tried = f"Tried {result.tried} of {counted(result.calls, 'call')}"
    say(f"{tried}: {len(result.changes)} would change.")
    if result.not_kept:
        say(
            f"The arguments of {counted(result.not_kept, 'call')} were not kept, so a new rule may "
            "hold more than this shows. `history.tool_calls: all` keeps them from now on.",
            colour="yellow",
        )
    if result.cut:
        say(f"Too little was kept of {counted(result.cut, 'call')} to judge.", colour="yellow")
