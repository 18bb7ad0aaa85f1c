"""`backstay import litellm`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from proxy.cli.config import BAD_CONFIG, exit_on_bad_config
from proxy.cli.output import fail, warn

app = typer.Typer(help="Turn another proxy's config into backstay's.", no_args_is_help=True)


@app.command()
def litellm(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Its config.", readable=False)],
) -> None:
    """Print the config for a LiteLLM proxy's. What is left out or changes goes to stderr."""
    from proxy.cli.litellm.convert import convert
    from proxy.cli.litellm.source import Source

    if not os.path.lexists(file):
        fail(f"{file}: no such file; name LiteLLM's config", BAD_CONFIG)
    with exit_on_bad_config():
        source = Source(file)
        text = convert(source)
    typer.echo(text.encode(), nl=False)
    for line in source.report():
        warn(line)
