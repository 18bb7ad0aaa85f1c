"""The `backstay` command. Each command imports what it needs when it runs, so `--help` is quick."""

import atexit
import gc
import sys
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Annotated

import typer

from proxy.cli.output import say

_COMMANDS = {
    "run": "run:run",
    "serve": "serve:serve",
    "check": "config:check",
    "demo": "demo:demo",
    "simulate": "simulate:simulate",
    "status": "status:status",
    "report": "report:report",
    "usage": "usage:usage",
    "audit": "history:audit",
    "keygen": "config:keygen",
    "reload": "fleet:reload",
    "providers": "providers:app",
    "sessions": "sessions:app",
    "requests": "history:requests",
    "approvals": "approvals:app",
    "grants": "approvals:grants",
    "clients": "clients:app",
    "keys": "clients:keys",
    "notify": "notify:app",
    "import": "litellm:app",
}
"""Each one's module in this package, and its function or its group of commands there."""

_SETTINGS = {"run": {"allow_interspersed_args": False}}
"""All that follows the first word of `run`'s command is that command's, with or without `--`."""

_RUN_HOOKS = {"run", "serve"}
"""These need the collection at exit, which flushes any file that a Python hook has kept open."""


def application(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(
        name="backstay",
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # They can print local variables, and so keys.
    )
    for name in names:
        command = resolve_name(f"{__name__}.{_COMMANDS[name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, context_settings=_SETTINGS.get(name))(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"backstay {version('backstay')}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A reverse proxy for LLM APIs that falls back unseen."""


def main() -> None:
    asked = [name for name in sys.argv[1:2] if name in _COMMANDS]
    if _RUN_HOOKS.isdisjoint(asked):
        atexit.register(gc.freeze)  # Else exiting spends 0.1 s on collecting the modules.
    # A proxy would otherwise keep every other command in memory for as long as it runs.
    application(asked or _COMMANDS)(prog_name="backstay")
