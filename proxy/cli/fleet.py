"""`backstay reload`, and replicas as the commands show them."""

from collections.abc import Sequence
from typing import Annotated

import typer

from proxy.cli.client import AdminClient, JsonOption, UrlOption, decode
from proxy.cli.output import ago, print_json, say, table, warn
from proxy.core.fleet import Reloaded, ReloadOutcome, ReplicaView

FleetOption = Annotated[
    bool, typer.Option("--fleet", help="Reload every replica that shares its Redis.")
]


def reload(fleet: FleetOption = False, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Have a running proxy read its config file again."""
    # An earlier release takes no parameters.
    answer = AdminClient(url).call("POST", "reload", body={"fleet": True} if fleet else None)
    reloaded = decode(answer, Reloaded)
    if as_json:
        print_json(answer)
    else:
        _print_reloaded(reloaded)
    if any(each.result != "reloaded" for each in reloaded.replicas):
        raise typer.Exit(1)


def print_replicas(replicas: Sequence[ReplicaView]) -> None:
    table(("replica", "health", "version", "config", "started"), map(_replica_row, replicas))


def _replica_row(replica: ReplicaView) -> tuple[str, ...]:
    started = ago(replica.started_at) if replica.started_at else ""
    release = replica.version or "earlier"
    return replica.name, replica.health, release, replica.config_digest or "unknown", started


def _print_reloaded(reloaded: Reloaded) -> None:
    for outcome in reloaded.replicas:
        _print_outcome(outcome)
    if not reloaded.replicas:
        say("Reloaded.")
    done = [each.replica for each in reloaded.replicas if each.result == "reloaded"]
    if len({each.config_digest for each in done}) > 1:
        warn("The replicas' configs differ. Compare their files and their variables.")
    if reloaded.need_restart:
        warn(f"These keep their old values until a restart: {', '.join(reloaded.need_restart)}")


def _print_outcome(outcome: ReloadOutcome) -> None:
    replica = outcome.replica
    if outcome.result == "reloaded":
        say(f"{replica.name}: reloaded, config {replica.config_digest}")
        return
    say(f"{replica.name}: not reloaded", colour="red")
    for line in (outcome.error or "").split("\n"):
        say(f"  {line}")
