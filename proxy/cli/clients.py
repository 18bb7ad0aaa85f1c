"""`backstay clients` and `backstay keys`."""

from typing import Annotated, Any

import typer

from proxy.cli import times
from proxy.cli.client import AdminClient, JsonOption, UrlOption, decode, print_answer
from proxy.cli.output import ago, counted, fail, listing, local_time, print_json, say, warn
from proxy.core.admin import Page
from proxy.core.clients import ClientStanding, KeyView, NewKey, Removed
from proxy.core.ledger import Period, WhenSpent
from proxy.core.text import dollars

app = typer.Typer(no_args_is_help=True, help="Make, change and delete clients at run time.")
keys = typer.Typer(no_args_is_help=True, help="Give out and revoke those clients' keys.")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Routes = Annotated[str | None, typer.Option(metavar="LIST", help="The routes that it may use.")]
Limit = Annotated[int | None, typer.Option(metavar="N", help="Past it, a request gets 429.")]
Budget = Annotated[float | None, typer.Option(metavar="USD", help="The most for each period.")]
Per = Annotated[Period | None, typer.Option(help="The budget's period.")]
Spent = Annotated[WhenSpent | None, typer.Option(help="What follows once the budget is spent.")]
Cap = Annotated[float | None, typer.Option(metavar="USD", help="The most for each session.")]

_LIMITS = {
    "requests_per_minute": "requests/min",
    "tokens_per_minute": "tokens/min",
    "concurrent": "at once",
}
_SETTINGS = ("routes", "budget", "session_budget")


@app.command("list")
def list_clients(
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="A part of the name.")] = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the file's clients, and those made at run time."""
    answer = AdminClient(url).whole_list("clients", search=search, limit=1000)
    print_answer(answer, Page[ClientStanding], lambda page: _print_clients(page.data), as_json)


@app.command()
def create(
    context: typer.Context,
    name: Name,
    routes: Routes = None,
    requests_per_minute: Limit = None,
    tokens_per_minute: Limit = None,
    concurrent: Limit = None,
    budget: Budget = None,
    per: Per = None,
    when_spent: Spent = None,
    session_budget: Cap = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a client. `backstay keys create` then gives it a key."""
    if budget is not None and per is None:
        fail("--budget needs --per.", 2)
    body = {"name": name, **_settings(context.params)}
    answer = AdminClient(url).call("POST", "clients", body=body)
    print_answer(answer, ClientStanding, lambda it: _print_clients([it]), as_json)


@app.command()
def update(
    context: typer.Context,
    name: Name,
    routes: Routes = None,
    requests_per_minute: Limit = None,
    tokens_per_minute: Limit = None,
    concurrent: Limit = None,
    budget: Budget = None,
    per: Per = None,
    when_spent: Spent = None,
    session_budget: Cap = None,
    unset: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="The settings to remove, such as routes,budget."),
    ] = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change a client's settings. Those that are not named stay."""
    body = _settings(context.params)
    for each in _listed(unset or ""):
        setting = each.lstrip("-").replace("-", "_")
        if setting not in (*_SETTINGS, *_LIMITS):
            fail(f"--unset takes any of {', '.join((*_SETTINGS, *_LIMITS)).replace('_', '-')}.", 2)
        block = body.setdefault("limits", {}) if setting in _LIMITS else body
        if block.setdefault(setting, None) is not None:
            fail(f"{each} is both set and unset.", 2)
    if not body:
        fail("Name a setting to change; see --help.", 2)
    answer = AdminClient(url).call("PATCH", "clients", name, body=body)
    print_answer(answer, ClientStanding, lambda it: _print_clients([it]), as_json)


@app.command()
def delete(name: Name, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Delete a client, revoke its keys and end its requests."""
    answer = AdminClient(url).call("DELETE", "clients", name)
    print_answer(answer, Removed, lambda it: _print_removed("Deleted client", it), as_json)


@keys.command("create")
def create_key(
    name: Name,
    expires: times.Expires = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a client another key, and print it this once."""
    answer = AdminClient(url).call("POST", "clients", name, "keys", body={"expires_at": expires})
    if as_json:
        print_json(answer)
        return
    made = decode(answer, NewKey)
    until = f", until {local_time(made.expires_at)}" if made.expires_at else ""
    warn(f"Key {made.id} of {made.client}{until}. It cannot be shown again.")
    say(made.key)  # Alone on standard output, for a script to take.


@keys.command("list")
def list_keys(name: Name, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """List a client's keys, with their last use."""
    answer = AdminClient(url).whole_list("clients", name, "keys", limit=1000)
    print_answer(answer, Page[KeyView], _print_keys, as_json)


@keys.command()
def revoke(
    name: Name,
    key_id: Annotated[str, typer.Argument(metavar="ID")],
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Revoke a key, and end its requests."""
    answer = AdminClient(url).call("DELETE", "clients", name, "keys", key_id)
    print_answer(answer, Removed, lambda it: _print_removed("Revoked key", it), as_json)


def _listed(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def _settings(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as the API takes them."""
    blocks = {
        "limits": {name: name for name in _LIMITS},
        "budget": {"usd": "budget", "per": "per", "when_spent": "when_spent"},
        "session_budget": {"usd": "session_budget"},
    }
    body: dict[str, Any] = {}
    for block, fields in blocks.items():
        if given := {key: options[it] for key, it in fields.items() if options[it] is not None}:
            body[block] = given
    if options["routes"] is not None:
        body["routes"] = _listed(options["routes"])
    return body


def _print_clients(clients: list[ClientStanding]) -> None:
    header = ("name", "source", "keys", "budget", "limits", "routes")
    listing(header, map(_client_row, clients), "No clients.")
    for each in clients:
        if each.hides_stored:
            warn(f"The file's {each.name} hides one made at run time, whose keys do not work.")


def _client_row(it: ClientStanding) -> tuple[object, ...]:
    budgets = []
    if budget := it.budget:
        budgets.append(f"{dollars(budget.spent)} of {dollars(budget.usd)} a {budget.per}")
    if it.session_budget:
        budgets.append(f"{dollars(it.session_budget['usd'])} a session")
    limits = [f"{it.limits[name]:,} {unit}" for name, unit in _LIMITS.items() if name in it.limits]
    return (
        it.name + " (stopped)" * it.stopped,
        it.source,
        it.keys,
        ", ".join(budgets) or "-",
        ", ".join(limits) or "-",
        ",".join(it.routes or ["all"]),
    )


def _print_keys(page: Page[KeyView]) -> None:
    header = ("id", "created", "expires", "last used", "by")
    listing(header, map(_key_row, page.data), "No keys that were made at run time.")


def _key_row(it: KeyView) -> tuple[object, ...]:
    expires = local_time(it.expires_at) + " (expired)" * it.expired if it.expires_at else "never"
    used = ago(it.last_used_at) if it.last_used_at else "never"
    return it.id, local_time(it.created_at), expires, used, it.created_by


def _print_removed(done: str, it: Removed) -> None:
    ended = f", and ended {counted(it.cancelled, 'request')}" if it.cancelled else ""
    say(f"{done} {it.id}{ended}.")
