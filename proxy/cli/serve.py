"""`backstay serve`."""

from typing import TYPE_CHECKING, Annotated

import typer

from proxy.cli.configuration import BAD_CONFIG, ConfigOption, config_from_file, config_from_presets
from proxy.cli.output import fail

if TYPE_CHECKING:
    from proxy.config import Config


def serve(
    config: ConfigOption = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Replaces the config's `listen`.")
    ] = None,
    primary: Annotated[
        str | None,
        typer.Option(metavar="PRESET[/MODEL]", help="Run with no file, with this provider first."),
    ] = None,
    fallback: Annotated[
        list[str] | None,
        typer.Option(metavar="PRESET[/MODEL]", help="Where to go if it fails. May be repeated."),
    ] = None,
) -> None:
    """Run the proxy."""
    if primary and config:
        fail("Give either --config or --primary, not both.", BAD_CONFIG)
    if fallback and not primary:
        fail("--fallback needs --primary.", BAD_CONFIG)
    if primary:
        _run(config_from_presets(primary, fallback or [], listen))
    else:
        _run(config_from_file(config, listen))


def _run(config: "Config") -> None:
    import structlog

    from proxy.app import create_app
    from proxy.config import Address, warnings
    from proxy.server import process
    from proxy.store import StoreError
    from proxy.telemetry.logs import logging_to_stderr

    def announce() -> None:
        address = Address(config.listen.host, sockets[0].getsockname()[1])
        log = structlog.get_logger()
        for warning in warnings(config):
            log.warning("config.warning", message=warning)
        log.info("listening", url=f"http://{address}", state=str(config.state))

    try:
        # The port comes first: a second copy started by mistake should hear of that, not of a lock.
        sockets = process.bind(config.listen)
        with logging_to_stderr():
            process.run(process.serve(create_app(config), config, sockets, announce))
    except (process.ListenError, StoreError) as error:
        fail(str(error))
