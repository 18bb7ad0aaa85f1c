"""`backstay run`."""

import math
import os
import re
import secrets
import shutil
import sys
import time
from typing import Annotated

import typer

from proxy.cli.client import UrlOption
from proxy.cli.config import BAD_CONFIG, ConfigOption
from proxy.cli.output import fail
from proxy.cli.serve import FallbackOption, PrimaryOption, check_sources

_PRESETS = ("shell", "files")


def _budget(text: str) -> float:
    typed = re.fullmatch(r"\$?([0-9]+\.?[0-9]*|\.[0-9]+)", text.strip())
    if not typed or not 0 < (usd := float(typed[1])) < math.inf:
        raise typer.BadParameter("write dollars above 0, such as 20 or 0.50")
    return usd


def _name(text: str) -> str:
    """It is a part of a URL and of a file's name."""
    if not re.fullmatch(r"(?!auto-)\w[\w.-]{0,99}", text, re.ASCII):
        raise typer.BadParameter(
            "write up to 100 letters, digits or any of _.- and begin with none of . - auto-"
        )
    return text


def _presets(text: str) -> list[str]:
    names = [] if text == "none" else [name.strip() for name in text.split(",")]
    if not set(names) <= set(_PRESETS):
        raise typer.BadParameter("write shell, files, shell,files or none", param_hint="--presets")
    return names


def run(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND...", help="The agent and its task.")
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(metavar="USD", parser=_budget, help="The most that the run may spend."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(metavar="ID", parser=_name, help="Its session. Default: from the time."),
    ] = None,
    config: ConfigOption = None,
    primary: PrimaryOption = None,
    fallback: FallbackOption = None,
    presets: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="The approval presets, or none. Default: shell,files."),
    ] = None,
    url: UrlOption = None,
) -> None:
    """Run an agent through the running proxy, or else one of its own, and print the report."""
    if sys.platform == "win32":
        fail("`backstay run` needs Linux, macOS or WSL.")
    check_sources(config, primary, fallback)
    chosen = None if presets is None else _presets(presets)
    if not command:
        fail('Give the command to run: backstay run -- claude -p "fix the tests"', BAD_CONFIG)
    if not shutil.which(command[0]):
        if os.sep in command[0] and os.access(command[0], os.F_OK):
            fail(f"Cannot run {command[0]}: it is not an executable file.", 126)
        quoted = " Leave out the quotes around the whole command." * (" " in command[0])
        fail(f"Cannot run {command[0]}: no such command.{quoted}", 127)
    if config or primary or presets:
        if url and url != os.environ.get("BACKSTAY_URL"):
            fail("--url names a running proxy, so it takes no --config, --primary or --presets.", 2)
        url = None

    from proxy.cli.run.lifecycle import Plan, carry_out

    name = name or f"run-{time.strftime('%m%d-%H%M')}-{secrets.token_hex(2)}"
    carry_out(Plan(command, name, budget, url, config, primary, fallback or [], chosen))
