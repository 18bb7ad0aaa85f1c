"""A run from start to report."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from proxy.cli.client import NO_API, NO_TOKEN, AdminClient, RefusedError
from proxy.cli.config import BAD_CONFIG, exit_on_bad_config, named_config
from proxy.cli.output import fail
from proxy.cli.run.agents import pointed, refuse_detours
from proxy.cli.run.command import Command
from proxy.cli.run.session import GuestSession, RunSession
from proxy.cli.run.strays import Strays
from proxy.config import Config, load_config, locator, quick_config, run_notes
from proxy.core.secrets import variables_holding


@dataclass(frozen=True, slots=True)
class Plan:
    command: list[str]
    name: str
    budget: float | None
    url: str | None
    config: Path | None
    primary: str | None
    fallbacks: list[str]
    presets: list[str] | None


def carry_out(plan: Plan) -> None:
    refuse_detours(plan.command)
    if any(it.name == plan.name and it.is_running for it in run_notes.newest_first()):
        fail(f"A run named {plan.name} is still going. Choose another --name.")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="backstay-run-")))
        if admin := _running_proxy(plan):
            file, own_url = None if plan.url else locator.saved_config(), None
        else:
            file = None if plan.primary else named_config(plan.config)
            admin, own_url = _start_proxy(plan, file, scratch, stack)
        session = _session(plan, admin, own_url)
        path = str(file.absolute()) if file else None
        run_notes.RunNote(plan.name, path, session.history, admin.url if own_url else None).save()

        hidden = {"BACKSTAY_ADMIN_TOKEN", *session.secret_variables}
        hidden.update(variables_holding(admin.tokens, os.environ))
        inherited = {name: it for name, it in os.environ.items() if name not in hidden}
        words, variables = pointed(plan.command, inherited, session.destination, scratch)
        command = Command()
        session.announce()
        strays = Strays(is_capped=session.cap is not None)
        outcome = command.run(words, variables, session.is_refused, strays)
        session.end(outcome)
    command.exit(outcome.code)


def _running_proxy(plan: Plan) -> AdminClient | None:
    """Never another run's, which would end with that run."""
    if plan.url:
        return AdminClient(plan.url)
    if plan.primary or plan.presets is not None or not (url := locator.saved_url()):
        return None
    if any(run.url == url for run in run_notes.with_own_proxy()):  # A killed one had this port.
        return None
    its_config = locator.saved_config()
    if plan.config and not (its_config and its_config.resolve() == plan.config.resolve()):
        return None
    return admin if (admin := AdminClient(url)).is_up() else None


def _start_proxy(
    plan: Plan, file: Path | None, scratch: Path, stack: ExitStack
) -> tuple[AdminClient, str]:
    from proxy.cli.run.own_proxy import own_proxy

    config = _own_config(plan, file)
    log = run_notes.log_file(plan.name) if run_notes.make_folder() else scratch / "log"
    proxy = stack.enter_context(own_proxy(config, log, scratch))
    return AdminClient(proxy.admin_url, proxy.token), proxy.url


def _own_config(plan: Plan, file: Path | None) -> Config:
    from proxy.cli.run.own_proxy import with_approvals

    if not (file or plan.primary):
        fail(
            "There is no backstay.yaml here, and no proxy to use. Give --config, --url, or "
            "providers: backstay run --primary anthropic --fallback openrouter -- COMMAND",
            BAD_CONFIG,
        )

    def adjust(data: Mapping[str, object]) -> Mapping[str, object]:
        return {**with_approvals(data, plan.presets), "workers": 1}  # It is a thread of this one.

    with exit_on_bad_config():
        if file:
            return load_config(file, adjust=adjust)
        return quick_config(plan.primary or "", plan.fallbacks, adjust=adjust)


def _session(plan: Plan, admin: AdminClient, own_url: str | None) -> RunSession | GuestSession:
    try:
        return RunSession(admin, plan.name, plan.budget, own_url)
    except RefusedError as error:
        key = os.environ.get("BACKSTAY_KEY", "").strip()
        if error.code == NO_TOKEN and key and plan.budget is None:
            return GuestSession(admin.url, plan.name, key)
        fail(str(error) + " Or its backstay is too old for `run`." * (error.code == NO_API))
