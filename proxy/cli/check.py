"""`backstay check`."""

from typing import TYPE_CHECKING, Annotated

import typer

from proxy.cli.config import ConfigOption, config_from_file
from proxy.cli.output import fail, say

if TYPE_CHECKING:
    from proxy.config import Config, Target


def check(
    config: ConfigOption = None,
    probe: Annotated[
        bool, typer.Option("--probe", help="Also send each target a tiny request.")
    ] = False,
) -> None:
    """Validate the config. Exits with 2 if it is wrong, and with 1 if a probe fails."""
    from proxy.config import warnings

    loaded = config_from_file(config)
    for route in loaded.routes:
        steps = (" | ".join(map(_shown, getattr(step, "pool", [step]))) for step in route.steps)
        say(f"route {route.name}: {' -> '.join(steps)}")
    for warning in warnings(loaded):
        say(f"warning: {warning}", colour="yellow")
    say("The config is valid.", colour="green")
    if probe:
        _probe(loaded)


def _shown(target: "Target") -> str:
    if target.only_for:
        return f"{target.name} (only for {', '.join(target.only_for)})"
    return target.name if target.pin else f"{target.name} (never pinned)"


def _probe(config: "Config") -> None:
    import asyncio

    from proxy.transport.probe import Verdict, probe_all

    colours = {Verdict.OK: "green", Verdict.FAILED: "red", Verdict.SKIPPED: "yellow"}
    results = asyncio.run(probe_all(config))
    for result in results:
        line = f"{result.verdict:8}{result.route} / {result.target}: {result.detail}"
        say(line, colour=colours[result.verdict])
    if failed := sum(result.verdict is Verdict.FAILED for result in results):
        fail(f"{failed} of {len(results)} probes failed.")
