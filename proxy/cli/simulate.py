"""`backstay simulate`."""

import errno
from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

from proxy.cli.output import fail

T = TypeVar("T")

_SCRIPT_HELP = (
    "What to do with each request in turn, over and over: ok, a status such as 503, hang, drop, "
    "slow:SECONDS, or a fault after N words: cut:N, reset:N, stall:N, error:N, garbage:N, done:N. "
    'A tool call: run:"COMMAND" for the agent\'s shell, or call:TOOL{JSON}. '
    "Example: 'ok*3,503,hang,cut:3'."
)


def simulate(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to listen; port 0 takes a free one.")
    ] = "127.0.0.1:9001",
    name: Annotated[str, typer.Option(help="Appears in its answers and ids.")] = "simulator",
    script: Annotated[str, typer.Option(metavar="STEPS", help=_SCRIPT_HELP)] = "ok",
    words: Annotated[int, typer.Option(min=0, max=1_000_000, help="Words in an answer.")] = 6,
    tokens: Annotated[
        int, typer.Option(min=0, max=1_000_000_000, help="Input tokens that each answer reports.")
    ] = 10,
    delay: Annotated[
        str, typer.Option(metavar="DURATION", help="The wait before the first word.")
    ] = "0s",
    pace: Annotated[
        str, typer.Option(metavar="DURATION", help="The wait between streamed words.")
    ] = "0s",
    strict: Annotated[
        str | None,
        typer.Option(metavar="VENDOR", help="Refuse the requests that this vendor would refuse."),
    ] = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", help="Print the URL, and no line for each request.")
    ] = False,
) -> None:
    """Run a stand-in provider with scripted faults and tool calls, to rehearse with."""
    # Imported here so that `backstay --help` does not wait for them.
    from proxy.config import Address
    from proxy.config.units import parse_duration
    from proxy.simulator import Reply, standalone
    from proxy.simulator.script import Script
    from proxy.simulator.strict import VENDORS

    if strict not in (None, *VENDORS):
        fail(f"--strict: choose one of {', '.join(VENDORS)}", 2)
    address = _read("--listen", Address.parse, listen)
    healthy = Reply(
        standalone.answer_of(words, name),
        delay=_read("--delay", parse_duration, delay),
        pace=_read("--pace", parse_duration, pace),
        input_tokens=tokens,
    )
    steps = _read("--script", lambda text: Script.parse(text, healthy), script)
    try:
        standalone.run(name, address.host, address.port, steps, quiet=quiet, vendor=strict)
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror or error
        fail(f"cannot listen on {address}: {cause}; choose another address with --listen")


def _read(option: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        fail(f"{option}: {error}", 2)
