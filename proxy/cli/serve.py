"""`backstay serve`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.cli.config import (
    BAD_CONFIG,
    ConfigOption,
    config_from_file,
    config_from_presets,
    named_config,
)
from proxy.cli.output import fail

if TYPE_CHECKING:
    from proxy.config import Config

PrimaryOption = Annotated[
    str | None,
    typer.Option(metavar="PRESET[/MODEL]", help="Run with no file, with this provider first."),
]
FallbackOption = Annotated[
    list[str] | None,
    typer.Option(metavar="PRESET[/MODEL]", help="Where to go if it fails. May be repeated."),
]


def check_sources(config: Path | None, primary: str | None, fallback: list[str] | None) -> None:
    if primary and config:
        fail("Give either --config or --primary, not both.", BAD_CONFIG)
    if fallback and not primary:
        fail("--fallback needs --primary.", BAD_CONFIG)


def serve(
    config: ConfigOption = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Replaces the config's `listen`.")
    ] = None,
    primary: PrimaryOption = None,
    fallback: FallbackOption = None,
) -> None:
    """Run the proxy."""
    from proxy.server.runtime import collect_rarely

    collect_rarely()  # Importing the rest makes many objects, and no garbage.
    check_sources(config, primary, fallback)
    if primary:
        _run(config_from_presets(primary, fallback or [], listen), None, listen)
    else:
        _run(config_from_file(config, listen), named_config(config), listen)


def _run(config: "Config", file: Path | None, listen: str | None) -> None:
    import structlog

    from proxy.app import create_app
    from proxy.config import load_config, locator, warnings
    from proxy.server import process, runtime
    from proxy.store import StoreError
    from proxy.telemetry.logs import logging_to_stderr

    log = structlog.get_logger()

    async def main() -> None:
        signals = process.catch_signals()
        app = create_app(config, reread=partial(load_config, file, listen=listen) if file else None)
        async with process.listening(app, config.listen) as url:
            admin_url = app.get(process.ADMIN_URL, url)
            with locator.advertised(admin_url, file):
                for warning in warnings(config):
                    log.warning("config.warning", message=warning)
                log.info("listening", url=url, admin_url=admin_url, state=str(config.state))
                await process.until_drained(app, signals)

    try:
        with logging_to_stderr():
            runtime.run(main())
    except (process.ListenError, StoreError) as error:
        fail(str(error))
