"""The `backstay` command. Each command imports what it needs when it runs, so `--help` is quick."""

import atexit
import gc
from typing import Annotated

import typer

from proxy.cli import approvals, clients, litellm, notify, providers, sessions
from proxy.cli.config import check, keygen
from proxy.cli.demo import demo
from proxy.cli.fleet import reload
from proxy.cli.history import audit, requests
from proxy.cli.output import say
from proxy.cli.report import report
from proxy.cli.run import SETTINGS, run
from proxy.cli.serve import serve
from proxy.cli.simulate import simulate
from proxy.cli.status import status
from proxy.cli.usage import usage

app = typer.Typer(
    name="backstay",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They can print local variables, and so keys.
)
app.command(context_settings=SETTINGS)(run)
for command in (serve, check, demo, simulate, status, report, usage, audit, keygen):
    app.command()(command)
app.command()(reload)
app.add_typer(providers.app, name="providers")
app.add_typer(sessions.app, name="sessions")
app.add_typer(requests, name="requests")
app.add_typer(approvals.app, name="approvals")
app.add_typer(approvals.grants, name="grants")
app.add_typer(clients.app, name="clients")
app.add_typer(clients.keys, name="keys")
app.add_typer(notify.app, name="notify")
app.add_typer(litellm.app, name="import")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"backstay {version('backstay')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A reverse proxy for LLM APIs that falls back unseen."""


def main() -> None:
    atexit.register(gc.freeze)  # Else exiting spends 0.1 s on collecting the modules.
    app(prog_name="backstay")
