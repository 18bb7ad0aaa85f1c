"""`backstay usage`."""

import calendar
import csv
import sys
from datetime import datetime
from typing import Annotated

import typer

from proxy.cli import times
from proxy.cli.client import AdminClient, JsonOption, UrlOption, decode
from proxy.cli.output import fail, print_json, say, table
from proxy.core.admin import UsageView
from proxy.core.text import dollars, printable

_GROUPS = ("day", "client", "route", "target", "model", "tag")
_COUNTS = ("requests", "input", "output", "cache_read", "cache_write")
_FORMULA = ("=", "+", "-", "@")


def usage(
    client: Annotated[str | None, typer.Option(metavar="NAME", help="Only this client.")] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", parser=times.as_typed, help="The first day, in UTC."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", parser=times.as_typed, help="The last day.")
    ] = None,
    month: Annotated[
        datetime | None, typer.Option(metavar="YYYY-MM", formats=["%Y-%m"], help="One month.")
    ] = None,
    by: Annotated[
        str, typer.Option(metavar="LIST", help=f"What to group by, of: {', '.join(_GROUPS)}.")
    ] = "day,client,route,target",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show tokens and dollars, by day, client and target unless told otherwise."""
    groups = [*dict.fromkeys(each.strip().lower() for each in by.split(","))]
    if not {*groups} <= {*_GROUPS}:
        fail(f"--by takes any of {', '.join(_GROUPS)}, with commas between them.", 2)
    if (month and (since or until)) or (as_csv and as_json):
        fail(
            "Give either --csv or --json." if as_csv and as_json else "--month is a whole period.",
            2,
        )
    if month:
        last = calendar.monthrange(month.year, month.month)[1]
        since, until = str(month.date()), str(month.replace(day=last).date())

    admin = AdminClient(url)
    query = {
        "client": client,
        "since": since,
        "until": until,
        "by": ",".join(groups),
        "limit": 1000,
    }
    answer = decode(admin.call("GET", "usage", **query), dict[str, object])
    rows = decode(answer["data"], list[object])
    if cursor := answer["next"]:
        rows += admin.pages("usage", after=str(cursor), **query)
    if as_json:
        print_json({**answer, "data": rows, "next": None})
    elif as_csv:
        _print_csv(groups, decode(rows, list[UsageView]))
    elif rows:
        table(
            (*groups, *_COUNTS, "usd"), (_row(groups, it) for it in decode(rows, list[UsageView]))
        )
        total = decode(answer["total"], UsageView)
        say(f"Total: {dollars(total.usd, total.unpriced)}")
    else:
        say("No usage.")


def _row(groups: list[str], row: UsageView) -> list[str]:
    names = [getattr(row, name) or "-" for name in groups]
    counts = [f"{getattr(row, name):,}" for name in _COUNTS]
    return [*names, *counts, dollars(row.usd, row.unpriced, places=4).replace("$", "")]


def _print_csv(groups: list[str], rows: list[UsageView]) -> None:
    """`usd` is empty where no cost is known."""
    write = csv.writer(sys.stdout, lineterminator="\n").writerow
    write([*groups, *_COUNTS, "usd", "unpriced"])
    for row in rows:
        names = [_as_text(getattr(row, name) or "") for name in groups]
        usd = "" if row.usd is None else f"{row.usd:.6f}"
        write([*names, *(getattr(row, name) for name in _COUNTS), usd, row.unpriced])


def _as_text(name: str) -> str:
    """Callers choose models and tags, and a spreadsheet would run one that looks like a formula.

    Where the list separator is a semicolon, a cell begins after each of those too.
    """
    pieces = printable(name).split(";")
    return ";".join("'" * it.lstrip(' "').startswith(_FORMULA) + it for it in pieces)
