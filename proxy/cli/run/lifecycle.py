"""A run from start to report."""

import os
import signal
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from proxy.cli.client import AdminClient, RefusedError, decode
from proxy.cli.config import BAD_CONFIG, named_config
from proxy.cli.output import dollars, fail, say
from proxy.cli.run.agents import pointed
from proxy.cli.run.command import Command
from proxy.cli.run.session import RunSession
from proxy.config import Config, ConfigError, load_config, locator, quick_config, run_notes
from proxy.core.history import HistoryStatus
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
    if any(it.name == plan.name and it.is_running for it in run_notes.newest_first()):
        fail(f"A run named {plan.name} is still going. Choose another --name.")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="backstay-run-")))
        if admin := _running_proxy(plan):
            file, own_url = None if plan.url else locator.saved_config(), None
        else:
            file = None if plan.primary else named_config(plan.config)
            admin, own_url = _start_proxy(plan, file, scratch, stack)
        try:
            session = RunSession(admin, plan.name)
            destination = session.destination(own_url)
            cap = session.begin(plan.budget)
            history = _history_of(admin) if session.setup.keeps_history else None
        except RefusedError as error:
            fail(str(error))
        path = str(file.absolute()) if file else None
        run_notes.RunNote(plan.name, path, history, admin.url if own_url else None).save()

        hidden = {"BACKSTAY_ADMIN_TOKEN", *session.setup.secret_variables}
        hidden.update(variables_holding(admin.tokens, os.environ))
        inherited = {name: it for name, it in os.environ.items() if name not in hidden}
        words, variables = pointed(plan.command, inherited, destination, scratch)
        command = Command()
        _announce(session, admin.url, cap, is_own=bool(own_url))
        outcome = command.run(words, variables, session.is_refused)
        session.end(outcome)
    if command.had_ctrl_c and outcome.code == 128 + signal.SIGINT:
        # A shell gives up its loop or script only for a command that died of the signal.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    raise typer.Exit(outcome.code)


def _running_proxy(plan: Plan) -> AdminClient | None:
    """Never another run's, which would end with that run."""
    if plan.url:
        return AdminClient(plan.url)
    if plan.primary or plan.presets is not None or not (url := locator.saved_url()):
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
    adjust = partial(with_approvals, presets=plan.presets)
    try:
        if file:
            return load_config(file, adjust=adjust)
        return quick_config(plan.primary or "", plan.fallbacks, adjust=adjust)
    except ConfigError as error:
        fail(str(error), BAD_CONFIG)


def _history_of(admin: AdminClient) -> str:
    return decode(admin.attempt("GET", "history"), HistoryStatus).store


def _announce(session: RunSession, url: str, cap: float | None, *, is_own: bool) -> None:
    tell, setup = partial(say, err=True), session.setup
    proxy = "its own proxy" if is_own else "the running proxy"
    limit = "no cap" if cap is None else f"a cap of {dollars(cap)}"
    tell(f"Run {session.name}, with {limit}, through {proxy} at {url}", colour="cyan")
    if setup.holds_calls:
        tell(f"Decide on held calls at {url}/console, or: backstay approvals watch --url {url}")
    else:
        tell("That proxy holds no calls, so nothing will be asked before harm.", colour="yellow")
    if not setup.keeps_history:
        tell("That proxy keeps no history, so there will be no full report.", colour="yellow")
