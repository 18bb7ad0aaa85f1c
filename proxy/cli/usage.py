"""`backstay usage`."""

from datetime import datetime
from typing import Annotated, Any

import typer

from proxy.cli.client import Admin, JsonOption, UrlOption
from proxy.cli.output import print_json, say, table

_COUNTS = ("requests", "input", "output", "cache_read", "cache_write")


def usage(
    client: Annotated[str | None, typer.Option(metavar="NAME", help="Only this client.")] = None,
    since: Annotated[
        datetime | None,
        typer.Option(metavar="YYYY-MM-DD", formats=["%Y-%m-%d"], help="The first day, in UTC."),
    ] = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show tokens and dollars by day, client and target."""
    rows = list(Admin(url).pages("usage", client=client, since=since and since.date(), limit=1000))
    if as_json:
        print_json({"data": rows, "next": None})
    elif not rows:
        say("No usage.")
    else:
        table(
            ("day", "client", "route", "target", *_COUNTS, "usd"),
            (
                (
                    *(row["day"], row["client"] or "-", row["route"], row["target"]),
                    *(f"{row[kind]:,}" for kind in _COUNTS),
                    _cost([row], "{:,.4f}"),
                )
                for row in rows
            ),
        )
        say(f"Total: {_cost(rows, '${:,.2f}')}")


def _cost(rows: list[dict[str, Any]], style: str) -> str:
    usd = sum(row["usd"] or 0 for row in rows)
    if not any(row.get("unpriced") for row in rows):
        return style.format(usd)
    return f"{style.format(usd)} + unknown" if usd else "unknown"
