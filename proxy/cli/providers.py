"""`backstay providers`."""

from typing import Annotated

import typer

from proxy.cli.client import AdminClient, JsonOption, UrlOption, print_answer
from proxy.cli.output import ago, counted, say, table, warn
from proxy.core.admin import Page
from proxy.core.fleet import ProviderView

app = typer.Typer(help="List providers, and take one out for maintenance.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The provider's name in the config.")]


@app.command("list")
def list_providers(url: UrlOption = None, as_json: JsonOption = False) -> None:
    """List the providers, and show which are disabled."""
    answer = AdminClient(url).whole_list("providers")
    print_answer(answer, Page[ProviderView], _print_list, as_json)


@app.command()
def disable(name: Name, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Send a provider no new request, from any replica. Those in flight finish."""
    answer = AdminClient(url).call("POST", "providers", name, "disable")
    print_answer(answer, ProviderView, _print_disabled, as_json)


@app.command()
def enable(name: Name, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Send a disabled provider requests again."""
    answer = AdminClient(url).call("POST", "providers", name, "enable")
    print_answer(answer, ProviderView, lambda it: say(f"Enabled {it.name}."), as_json)


def _print_list(page: Page[ProviderView]) -> None:
    table(("provider", "state", "in flight", "a minute", "routes"), map(_row, page.data))
    _warn_of([route for each in page.data for route in each.stranded_routes])


def _row(provider: ProviderView) -> tuple[object, ...]:
    off = provider.disabled
    state = f"disabled {ago(off.since)} by {off.by}" if off else "enabled"
    limits = {"request": provider.requests_per_minute, "token": provider.tokens_per_minute}
    rates = ", ".join(counted(most, noun) for noun, most in limits.items() if most)
    return provider.name, state, provider.in_flight, rates or "no limit", ", ".join(provider.routes)


def _print_disabled(provider: ProviderView) -> None:
    say(f"Disabled {provider.name}. {counted(provider.in_flight, 'request')} in flight here.")
    _warn_of(provider.stranded_routes)


def _warn_of(stranded: list[str]) -> None:
    for route in dict.fromkeys(stranded):
        warn(f"Route {route} has no enabled target, so its requests are refused.")
