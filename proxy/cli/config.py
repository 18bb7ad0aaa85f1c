"""Finding a command's config, `backstay check` and `backstay keygen`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.cli.output import fail, say

if TYPE_CHECKING:
    from proxy.config import Config, Target

BAD_CONFIG = 2
_DEFAULT_FILE = Path("backstay.yaml")

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="Default: $BACKSTAY_CONFIG, then ./backstay.yaml.",
        readable=False,
    ),
]


def named_config(path: Path | None = None) -> Path | None:
    if named := path or os.environ.get("BACKSTAY_CONFIG"):
        return Path(named)
    return _DEFAULT_FILE if _DEFAULT_FILE.exists() else None


def required_config(path: Path | None) -> Path:
    if (named := named_config(path)) is None:
        fail(
            "There is no backstay.yaml here. Name a file with --config, or run without one: "
            "backstay serve --primary openai --fallback openrouter/MODEL",
            BAD_CONFIG,
        )
    return named


@contextmanager
def exit_on_bad_config() -> Iterator[None]:
    from proxy.config import ConfigError

    try:
        yield
    except ConfigError as error:
        fail(str(error), BAD_CONFIG)


def config_from_file(path: Path | None) -> "Config":
    from proxy.config import load_config

    with exit_on_bad_config():
        return load_config(required_config(path))


def config_from_presets(primary: str, fallbacks: list[str], listen: str | None) -> "Config":
    from proxy.config import quick_config

    with exit_on_bad_config():
        return quick_config(primary, fallbacks, listen=listen)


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


def keygen() -> None:
    """Print a new client key, and the key_sha256 that stands for it in the config."""
    from proxy.config.keys import digest_of, new_key

    key = new_key()
    say(f"key: {key}")
    say(f"key_sha256: {digest_of(key).hex()}")
