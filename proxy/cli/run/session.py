"""A run's session on its proxy: what is checked and set before the agent starts, and its report."""

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from urllib.parse import urlsplit

from proxy.cli.client import AdminClient, RefusedError, decode
from proxy.cli.output import fail, say, warn
from proxy.cli.report import against_cap, ending_of, print_report
from proxy.cli.run.agents import EVERY_ADDRESS, VENDORS, Destination
from proxy.config.address import Address
from proxy.core.admin import SessionView
from proxy.core.history import HistoryStatus, Report
from proxy.core.runs import Exit, RunSetup
from proxy.core.text import dollars

_KEY_VARIABLES = ("BACKSTAY_KEY", *(name for vendor in VENDORS for name in vendor.keys))
_FINAL_ERRORS = ("budget_exceeded", "price_unknown")
_NEVER_STARTED = (126, 127)
"""A shell's exit codes for a program that it cannot run, or cannot find."""
_WENT_ROUND = (
    "If the command used a model, it went round the proxy, with no cap and no approvals. It must "
    "take its address from ANTHROPIC_BASE_URL, OPENAI_BASE_URL or GOOGLE_GEMINI_BASE_URL."
)


class GuestSession:
    """With a client's key and no admin token, the proxy serves the run but tells nothing of it."""

    secret_variables: Sequence[str] = ()
    history = cap = None

    def __init__(self, url: str, name: str, key: str) -> None:
        self._name, self._url = name, url
        self.destination = Destination(f"{url}/s/{name}/run", key, ())

    def announce(self) -> None:
        say(f"Run {self._name}, through the running proxy at {self._url}", colour="cyan", err=True)
        warn("With no admin token, its cap and approvals are the proxy's, and it has no report.")

    def is_refused(self) -> bool:
        return False

    def end(self, outcome: Exit) -> None:
        with suppress(OSError):
            warn(f"Run {self._name}: {ending_of(outcome)[0]}. An operator can read its report.")


class RunSession:
    def __init__(
        self, admin: AdminClient, name: str, budget: float | None, own_url: str | None
    ) -> None:
        """`own_url` is where the run's own proxy serves models. Raises RefusedError."""
        self._admin, self.name, self._is_own = admin, name, bool(own_url)
        self.setup, key = _setup(admin)
        self._id = f"{self.setup.client}:{name}" if self.setup.client else name
        url = own_url or _models_url(admin.url, self.setup.listen)
        self.destination = Destination(f"{url}/s/{name}/run", key, self.setup.forwarded)
        self.secret_variables = self.setup.secret_variables
        status = self.setup.keeps_history and decode(admin.attempt("GET", "history"), HistoryStatus)
        self.history = status.store if status else None
        if status and status.problem:
            warn(f"There will be no full report. {status.problem}")
            self.history = None
        self._requests_before = 0
        self.cap = self._begin(budget)

    def announce(self) -> None:
        url, proxy = self._admin.url, "its own" if self._is_own else "the running"
        cap = "no cap" if self.cap is None else f"a cap of {dollars(self.cap)}"
        say(f"Run {self.name}, with {cap}, through {proxy} proxy at {url}", colour="cyan", err=True)
        if self.setup.holds_calls:
            watch = f"backstay approvals watch --url {url}"
            say(f"Decide on held calls at {url}/console, or: {watch}", err=True)
        else:
            warn("That proxy holds no calls, so nothing will be asked before harm.")
        if not self.setup.keeps_history:
            warn("That proxy keeps no history, so there will be no full report.")

    def is_refused(self) -> bool:
        """Whether it has been stopped, or its cap has turned a request away."""
        with suppress(RefusedError):
            if (view := self._view()) is None or not (view.stop or view.budget):
                return False
            if view.stop or not (view.budget and (report := self._report())):
                return bool(view.stop)
            return bool(report.last_request and report.last_request.error in _FINAL_ERRORS)
        return False

    def end(self, outcome: Exit) -> None:
        """Prints the report. Whatever fails here, the exit code stays the agent's."""
        with suppress(OSError), redirect_stdout(sys.stderr):  # The terminal may have gone.
            with suppress(RefusedError):  # A viewer's token may not, and can still read the report.
                self._admin.attempt("POST", "sessions", self._id, "end", body=outcome)
            try:
                report, view = self._report(), self._view()
            except RefusedError as error:
                return say(f"There is no report: {error}", colour="yellow")
            say()
            if report and report.requests > self._requests_before:
                report.exit = outcome
                print_report(report)
            elif not self.history and view and (view.turn_count or view.children):
                _print_summary(view, outcome)
            else:
                say(f"Run {self.name}: {ending_of(outcome)[0]}, and no request came to the proxy.")
                if outcome.code not in _NEVER_STARTED:
                    say(_WENT_ROUND, colour="yellow")
        return None

    def _begin(self, budget: float | None) -> float | None:
        """Returns the cap in force. A name that was used before goes on with what it has spent."""
        view, past = self._view(), self._report()
        self._requests_before = past.requests if past else 0
        if view and view.stop:
            fail(f"The run {self.name} was stopped by {view.stop.by}. Choose another --name.")
        if budget is not None:
            self._check_prices()
            self._admin.call("POST", "sessions", self._id, "budget", body={"usd": budget})
            view = self._view()
        if not (cap := view and view.budget):
            return None
        if past and (past.usd or 0) > cap.spent + 0.005:
            fail(f"What {self.name} has spent so far no longer counts. Choose another --name.")
        if cap.spent:
            so_far = f"The run {self.name} has already spent {dollars(cap.spent)}"
            if cap.spent >= (budget or float("inf")):
                fail(f"{so_far}. Raise --budget, or choose another --name.")
            warn(f"{so_far}, which counts towards its cap.")
        return cap.usd

    def _check_prices(self) -> None:
        unpriced = {route: names for route, names in self.setup.unpriced.items() if names}
        listed = "; ".join(f"{', '.join(it)} of route {route}" for route, it in unpriced.items())
        if len(unpriced) == len(self.setup.unpriced):
            fail(
                f"--budget needs prices, and none is known for {listed}. In a config, give each "
                "such target `price: {input: DOLLARS, output: DOLLARS}`, per million tokens.",
                2,
            )
        if unpriced:
            warn(f"No price is known for {listed}. Such a route will refuse this run.")

    def _view(self) -> SessionView | None:
        answer = self._admin.find("sessions", self._id)
        return decode(answer, SessionView) if answer else None

    def _report(self) -> Report | None:
        answer = self.history and self._admin.find("sessions", self._id, "report")
        return decode(answer, Report) if answer else None


def _setup(admin: AdminClient) -> tuple[RunSetup, str | None]:
    """With the client key, which may be in any of the variables that agents take one from."""
    setup = decode(admin.attempt("GET", "run-setup"), RunSetup)
    if not setup.needs_key:
        return setup, None
    for key in filter(None, (os.environ.get(name, "").strip() for name in _KEY_VARIABLES)):
        answer = admin.attempt("GET", "run-setup", headers={"x-backstay-key": key})
        if (setup := decode(answer, RunSetup)).client:
            return setup, key
    if os.environ.get("BACKSTAY_KEY"):
        raise RefusedError("BACKSTAY_KEY is not the key of any of the proxy's clients.")
    raise RefusedError("The proxy has clients, so set BACKSTAY_KEY to the key of one.")


def _models_url(admin_url: str, listen: str | None) -> str:
    if listen is None:
        return admin_url
    address = Address.parse(listen)
    if not address.port:
        fail("The proxy does not say where it serves models. Give its `listen` a port.")
    if address.host in EVERY_ADDRESS:
        address = Address(urlsplit(admin_url).hostname or "", address.port)
    return f"http://{address}"


def _print_summary(view: SessionView, outcome: Exit) -> None:
    """All that a proxy with no history knows."""
    ending, colour = (f"stopped by {view.stop.by}", "red") if view.stop else ending_of(outcome)
    say(f"Run {view.id}: {ending}", colour=colour)
    if view.budget:
        say(against_cap(view.budget))
