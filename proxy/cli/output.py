"""What the commands print."""

from typing import NoReturn

import typer

from proxy.model.text import printable


def say(line: str = "", *, colour: str | None = None, err: bool = False) -> None:
    """Print one line. Whatever is in it stays text: nothing can move the cursor or restyle."""
    typer.secho(printable(line), fg=colour, err=err)


def fail(message: str, code: int = 1) -> NoReturn:
    for line in message.split("\n"):
        say(line, colour="red", err=True)
    raise typer.Exit(code)
