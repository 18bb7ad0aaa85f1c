"""`backstay demo`."""

from contextlib import suppress
from typing import Annotated

import typer

from proxy.cli.output import fail


def demo(
    stay: Annotated[
        bool, typer.Option("--stay", help="Afterwards, keep running with traffic for the console.")
    ] = False,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Default: a free port, or 8787 with --stay."),
    ] = None,
) -> None:
    """Watch the real proxy ride out a failing provider. It needs no key."""
    from proxy.cli.demo import deployment, scenarios, traffic
    from proxy.config import ConfigError
    from proxy.server import process, runtime

    async def perform() -> None:
        async with deployment.set_up(listen or ("8787" if stay else "0"), stay=stay) as the_stage:
            await scenarios.tell(the_stage)
            if stay:
                await traffic.keep_busy(the_stage)

    try:
        with suppress(KeyboardInterrupt):
            runtime.run(perform())
    except (ConfigError, process.ListenError) as error:
        fail(str(error))
    except (scenarios.DemoError, TimeoutError) as error:
        fail(f"The demo failed: {error}")
