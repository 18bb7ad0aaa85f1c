"""What the commands print."""

import json
import time
from collections.abc import Iterable, Sequence
from typing import NoReturn

import typer

from proxy.core.text import printable, shorten


def say(line: str = "", *, colour: str | None = None, err: bool = False) -> None:
    """Print one line. Whatever is in it stays text: nothing can move the cursor or restyle."""
    typer.secho(printable(line), fg=colour, err=err)


def fail(message: str, code: int = 1) -> NoReturn:
    for line in message.split("\n"):
        say(line, colour="red", err=True)
    raise typer.Exit(code)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))  # As ASCII, so that control characters are escaped.


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that are never wrapped, so that an id can be copied whole."""
    from rich.cells import cell_len

    cells = [[name.upper() for name in header], *([printable(str(it)) for it in r] for r in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for *first, last in cells:
        padded = (
            it + " " * (width - cell_len(it)) for it, width in zip(first, widths, strict=False)
        )
        say("  ".join([*padded, shorten(last, 100)]).rstrip())


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def ago(at: float) -> str:
    return f"{span(time.time() - at)} ago"
