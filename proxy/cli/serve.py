"""`backstay serve`."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.cli.config import (
    BAD_CONFIG,
    ConfigOption,
    config_from_presets,
    exit_on_bad_config,
    required_config,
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
    workers: Annotated[
        str | None,
        typer.Option(metavar="N", help="Replaces the config's `workers`. May be `auto`."),
    ] = None,
    primary: PrimaryOption = None,
    fallback: FallbackOption = None,
) -> None:
    """Run the proxy."""
    from proxy.server.runtime import collect_rarely

    collect_rarely()  # Importing the rest makes many objects, and no garbage.
    _import_structlog()
    from proxy.config import load_config
    from proxy.config.load import read_config
    from proxy.config.workers import NEEDS_REDIS, worker_count
    from proxy.server.workers import MARK

    check_sources(config, primary, fallback)
    overrides = _overrides(workers)
    load = partial(load_config, listen=listen, adjust=lambda data: {**data, **overrides})
    if os.environ.pop(MARK, None):
        return _work(load)
    if primary:
        if overrides.get("workers", 1) != 1:
            fail(f"--workers: {NEEDS_REDIS} in a config file.", BAD_CONFIG)
        return _run(config_from_presets(primary, fallback or [], listen), None, None)
    file = required_config(config)
    with exit_on_bad_config():
        loaded = load(file, text=(text := read_config(file)))
    if (count := worker_count(loaded.workers)) > 1:
        return _supervise(loaded, file, text, count)
    return _run(loaded, file, partial(load, file))


def _import_structlog() -> None:
    """It would import rich too, 3 MB for a style of traceback that the log does not use."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            import_module("structlog")
        finally:
            del sys.modules["rich"]


def _overrides(workers: str | None) -> dict[str, object]:
    from proxy.config.workers import parse_workers

    try:
        return {} if workers is None else {"workers": parse_workers(workers)}
    except ValueError as error:
        fail(f"--workers: {error}.", BAD_CONFIG)


def _run(config: "Config", file: Path | None, reread: "Callable[[], Config] | None") -> None:
    from proxy.app import create_app
    from proxy.server import process, runtime

    async def main() -> None:
        signals = process.catch_signals()
        app = create_app(config, reread=reread)
        async with process.listening(app, config.listen) as url:
            with _announced(config, file, url, app.get(process.ADMIN_URL, url)):
                await process.until_drained(app, signals)

    with _logging():
        runtime.run(main())


def _supervise(config: "Config", file: Path, text: str, count: int) -> None:
    if sys.platform == "win32":
        fail("Several workers cannot share a port on Windows. Run replicas.", BAD_CONFIG)
    from proxy.server import process, runtime
    from proxy.server.workers.calls import Source
    from proxy.server.workers.supervisor import StartError, Supervisor

    async def main(write_line: Callable[[str], None]) -> None:
        signals = process.catch_signals()
        supervisor = Supervisor(config, file, Source(text, time.monotonic()), count, write_line)
        async with supervisor.listening() as urls:
            with _announced(config, file, *urls, workers=count):
                await supervisor.until_drained(signals)

    try:
        with _logging() as write_line:
            runtime.run(main(write_line))
    except StartError as error:
        fail(f"A worker could not start (exit status {error.status}).")


def _work(load: "Callable[..., Config]") -> None:
    signal.signal(signal.SIGHUP, lambda *_: None)  # Reloading is for the supervisor to order.
    from proxy.app import create_app
    from proxy.server import runtime
    from proxy.server.workers.worker import Worker

    worker = Worker(load)
    with exit_on_bad_config():
        config = worker.first_config()

    async def main() -> None:
        group = worker.brief.group
        await worker.serve(create_app(config, reread=worker.reread, group=group, worker=worker))

    with _logging(terminal=worker.brief.terminal):
        runtime.run(main())


@contextmanager
def _logging(*, terminal: bool = False) -> Iterator[Callable[[str], None]]:
    """What keeps the proxy from starting is told in plain words, after the log."""
    from proxy.server.process import ListenError
    from proxy.store import StoreError
    from proxy.telemetry.logs import logging_to_stderr

    try:
        with logging_to_stderr(terminal=terminal) as write_line:
            yield write_line
    except (ListenError, StoreError) as error:
        fail(str(error))


@contextmanager
def _announced(
    config: "Config", file: Path | None, url: str, admin_url: str, **more: int
) -> Iterator[None]:
    import structlog

    from proxy.config import locator, warnings

    log = structlog.get_logger()
    with locator.advertised(admin_url, file):
        for warning in warnings(config):
            log.warning("config.warning", message=warning)
        log.info("listening", url=url, admin_url=admin_url, state=str(config.state), **more)
        yield
