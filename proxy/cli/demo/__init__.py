"""`backstay demo`."""

import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from proxy.cli.output import fail, say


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

    async def main() -> None:
        async with deployment.set_up(listen or ("8787" if stay else "0"), stay=stay) as running:
            await scenarios.run(running)
            if stay:
                await traffic.run(running)
        _suggest_next_steps()

    try:
        with suppress(KeyboardInterrupt):
            runtime.run(main())
    except (ConfigError, process.ListenError) as error:
        fail(str(error))
    except (scenarios.DemoError, TimeoutError) as error:
        fail(f"The demo failed: {error}")


def _suggest_next_steps() -> None:
    # `make demo` runs it from a virtual environment that is not on the PATH.
    script = sys.argv[0]
    by_path = Path(script).name == "backstay" and shutil.which("backstay") != script
    command = shlex.quote(script) if by_path else "backstay"
    say()
    say("To try next: the console on live traffic, then real providers.", colour="cyan")
    say(f"   {command} demo --stay")
    say(f"   {command} serve --primary anthropic --fallback openrouter")
