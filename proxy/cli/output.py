"""What the commands print."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NoReturn

import typer

from proxy.core.text import printable, shorten


def say(line: str = "", *, colour: str | None = None, err: bool = False) -> None:
    """Print one line. Whatever is in it stays text: nothing can move the cursor or restyle."""
    typer.secho(printable(line), fg=colour, err=err)


def warn(line: str) -> None:
    say(line, colour="yellow", err=True)


def fail(message: str, code: int = 1) -> NoReturn:
    for line in message.split("\n"):
        say(line, colour="red", err=True)
    raise typer.Exit(code)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))  # As ASCII, so that control characters are escaped.


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that are never wrapped, so that an id can be copied whole."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[name.upper() for name in header], *([printable(str(it)) for it in r] for r in rows)]
    *columns, last = zip(*cells, strict=True)
    grid = Table.grid(padding=(0, 2))
    # Each column is one cell, since rich takes seconds over a cell for each of a year's figures.
    grid.add_row(*(Text("\n".join(it)) for it in (*columns, (shorten(it, 100) for it in last))))
    for line in Console(width=sys.maxsize).render_lines(grid, pad=False):
        say("".join(segment.text for segment in line).rstrip())


def listing(
    header: Sequence[str], rows: Iterable[Sequence[object]], empty: str, *, more: bool = False
) -> None:
    """A table, or the words `empty` if it would have no rows."""
    if rows := [*rows]:
        table(header, rows)
    else:
        say(empty)
    if more:
        say("There are more; raise --limit.")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def ago(at: float) -> str:
    return f"{span(time.time() - at)} ago"


def local_time(at: float | str) -> str:
    """From Unix seconds, or an ISO 8601 timestamp."""
    moment = datetime.fromisoformat(at) if isinstance(at, str) else datetime.fromtimestamp(at)
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")
