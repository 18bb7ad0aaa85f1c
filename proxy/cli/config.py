"""Finding the config that a command should use."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.cli.output import fail

if TYPE_CHECKING:
    from proxy.config import Config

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


def config_from_file(path: Path | None, listen: str | None = None) -> "Config":
    from proxy.config import ConfigError, load_config

    if (named := named_config(path)) is None:
        fail(
            "There is no backstay.yaml here. Name a file with --config, or run without one: "
            "backstay serve --primary openai --fallback openrouter/MODEL",
            BAD_CONFIG,
        )
    try:
        return load_config(named, listen=listen)
    except ConfigError as error:
        fail(str(error), BAD_CONFIG)


def config_from_presets(primary: str, fallbacks: list[str], listen: str | None) -> "Config":
    from proxy.config import ConfigError, quick_config

    try:
        return quick_config(primary, fallbacks, listen=listen)
    except ConfigError as error:
        fail(str(error), BAD_CONFIG)
