"""The proxy that a run starts for itself. As a thread of this process, it cannot outlive it."""

import asyncio
import secrets
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AsyncExitStack, ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import structlog
from pydantic import SecretStr

from proxy.app import create_app
from proxy.cli.output import fail, warn
from proxy.config import Address, Config, locator, warnings
from proxy.config.admin import NamedToken, Role
from proxy.config.history import History
from proxy.server import process
from proxy.store import StoreError, StoreLockedError
from proxy.telemetry.logs import logging_to_stderr

_ANY_PORT = Address(port=0)


@dataclass(frozen=True, slots=True)
class OwnProxy:
    url: str
    admin_url: str
    token: str


def with_approvals(
    data: Mapping[str, object], presets: Sequence[str] | None
) -> Mapping[str, object]:
    """A config's data, with a run's defaults for what it leaves unsaid."""
    given = data.get("approvals", {})
    if given is None and presets:
        given = {}
    if not isinstance(given, Mapping):
        return data
    approvals = {"presets": ["shell", "files"], "after_deny": "continue", **given}
    if presets is not None:
        approvals["presets"] = presets
    if not approvals["presets"]:
        approvals.pop("skip", None)
    return {**data, "approvals": approvals}


@contextmanager
def own_proxy(config: Config, log: Path, scratch: Path) -> Iterator[OwnProxy]:
    for warning in warnings(config):
        warn(f"warning: {warning}")
    config, token = _with_token(_with_history(config, scratch))
    if "listen" not in config.model_fields_set and not config.public_url:
        config = config.model_copy(update={"listen": _ANY_PORT})
    started: Future[tuple[str, str]] = Future()
    finished: Future[None] = Future()

    async def serve() -> None:
        async with AsyncExitStack() as stack:
            started.set_result(await _start(config, stack))
            await asyncio.wrap_future(finished)

    with _logging_to(log), ThreadPoolExecutor(1, "proxy") as thread:
        serving = thread.submit(asyncio.run, serve())
        try:
            wait(list[Future[Any]]((started, serving)), return_when=FIRST_COMPLETED)
            if serving.done():
                serving.result()
            yield OwnProxy(*started.result(), token)
        except (process.ListenError, StoreError) as error:
            fail(str(error))
        finally:
            finished.set_result(None)
    serving.result()


async def _start(config: Config, stack: AsyncExitStack) -> tuple[str, str]:
    """Beside another proxy, it does without the port or the state file that the other has."""
    app = create_app(config)
    try:
        url = await stack.enter_async_context(process.listening(app, config.listen))
    except process.PortTakenError:
        return await _start(_on_free_ports(config), stack)
    except StoreLockedError:
        return await _start(_with_state_in_memory(config), stack)
    stack.push_async_callback(app[process.ACTIVE_REQUESTS].drain, 0)
    admin_url = app.get(process.ADMIN_URL, url)
    structlog.get_logger().info("listening", url=url, admin_url=admin_url, state=str(config.state))
    return url, admin_url


def _on_free_ports(config: Config) -> Config:
    if config.public_url:
        warn("The port that public_url leads to is taken, so messages will have no link.")
    admin = config.admin.model_copy(update={"listen": None})
    return config.model_copy(update={"listen": _ANY_PORT, "admin": admin, "public_url": None})


def _with_state_in_memory(config: Config) -> Config:
    if any(client.budget for client in config.clients.values()):
        raise StoreError(
            f"Another proxy has the state file {config.state}, which counts the clients' budgets. "
            "To share them, start `backstay serve`, and let each run use it."
        )
    warn("Another proxy has the state file, so this run starts with no grants, and saves none.")
    history = (config.history or History()).model_copy(update={"store": config.history_store})
    return config.model_copy(update={"state": "memory", "history": history})


def _with_history(config: Config, scratch: Path) -> Config:
    """The report is made from one."""
    if config.history_store:
        return config
    warn("The config keeps no history, so the report cannot be read again later.")
    history = (config.history or History()).model_copy(update={"store": scratch / "history.db"})
    return config.model_copy(update={"history": history})


def _with_token(config: Config) -> tuple[Config, str]:
    """The usual token, so that other commands can call it too, or else one for the run alone."""
    admin = config.admin
    if token := next((it.token for it in admin.all_tokens.values() if it.role is Role.ADMIN), None):
        return config, token.get_secret_value()
    if not admin.tokens:
        try:
            return config, locator.generated_token()
        except (OSError, ValueError) as error:
            fail(
                f"No admin token can be saved in {locator.token_file()}: {error}. Set admin.token."
            )
    own = secrets.token_urlsafe(32)
    tokens = {**admin.tokens, "backstay run": NamedToken(token=SecretStr(own), role=Role.ADMIN)}
    return config.model_copy(update={"admin": admin.model_copy(update={"tokens": tokens})}), own


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """The terminal is the agent's. What a Python hook prints goes to the log too."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("a", buffering=1))
        stack.enter_context(redirect_stdout(file))
        with redirect_stderr(file):
            stack.enter_context(logging_to_stderr())
        yield
