"""From a file or a dict to a checked `Config`."""

import json
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from proxy.config.admin import Admin
from proxy.config.document import MAX_SIZE, Document
from proxy.config.errors import ConfigError, Invalid, Problem
from proxy.config.explain import explain
from proxy.config.fields import Context
from proxy.config.root import Config
from proxy.config.values import fill_variables

STAND_IN: Mapping[str, object] = {
    "providers": {"ollama": None},
    "routes": [{"model": "*", "targets": [{"provider": "ollama"}]}],
    "admin": {"token": "a-stand-in-that-is-never-served"},
    "allow_anonymous": True,
}
"""Makes a whole config of a few blocks, for a command that serves nothing."""

_LITELLMS_KEYS = {"model_list", "litellm_settings", "router_settings", "general_settings"}

Adjust = Callable[[Mapping[str, object]], Mapping[str, object]]
"""Changes a config's data before it is checked."""


def load_config(
    path: Path,
    *,
    listen: str | None = None,
    only: Collection[str] = (),
    adjust: Adjust = dict,
    text: str | None = None,
) -> Config:
    """The config in a YAML file, with `listen` in place of the file's own if it is given.

    With `only`, no other top-level key is read, so the variables in those need not be set.
    `text` is the file as it was read earlier.
    """
    path = Path(path)
    document = read_document(path, text)
    if not isinstance(document.data, dict):
        what = "is empty" if document.data is None else "is not a block of keys"
        raise ConfigError(f"{path}:1: the file {what}; write `providers:` and `routes:` in it")
    if document.data.keys() & _LITELLMS_KEYS and "routes" not in document.data:
        command = f"backstay import litellm {shlex.quote(str(path))}"
        raise ConfigError(f"{path}:1: this is a config for LiteLLM; convert it with: {command}")

    def line(problem: Problem) -> int:
        return problem.line or document.line_of(problem.path)

    def describe(problem: Problem) -> str:
        if listen is not None and problem.path == ("listen",):
            return f"--listen: {problem.message}"
        return problem.describe(f"{path}:{line(problem)}")

    data = document.data
    if only:
        data = {**STAND_IN, **{key: block for key, block in data.items() if key in only}}
    try:
        return _validate(adjust(data), path.absolute().parent, listen, document.problems)
    except Invalid as error:
        raise ConfigError(*map(describe, sorted(error.problems, key=line))) from None


def read_document(path: Path, text: str | None = None, *, last_wins: bool = False) -> Document:
    with _fatal_in(path):
        return Document(_read(path) if text is None else text, last_wins=last_wins)


def read_config(path: Path) -> str:
    with _fatal_in(path):
        return _read(path)


@contextmanager
def _fatal_in(path: Path) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        (fatal,) = error.problems
        origin = f"{path}:{fatal.line}" if fatal.line else str(path)
        raise ConfigError(fatal.describe(origin)) from None


def parse_config(data: Mapping[str, object]) -> Config:
    """The config in a dict. Relative paths start at the working directory."""
    try:
        return _validate(data, Path.cwd())
    except Invalid as error:
        raise ConfigError(*(problem.describe() for problem in error.problems)) from None


def admin_token_in(path: Path) -> str | None:
    """A file's admin token alone, for a shell that lacks the variables which the rest needs."""
    with suppress(Invalid, ValidationError):
        data = Document(_read(path)).data
        block = data.get("admin") if isinstance(data, dict) else None
        sole = {"token": block.get("token")} if isinstance(block, dict) else {}
        token = Admin.model_validate(fill_variables(sole, [])).token
        return token.get_secret_value() if token else None
    return None


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SIZE + 1)
    except FileNotFoundError:
        message = "no such file; create it, or name another with --config"
    except IsADirectoryError:
        message = "is a folder; name the YAML file in it"
    except OSError as error:
        message = f"cannot be read ({error.strerror}); check its path and permissions"
    else:
        if len(data) <= MAX_SIZE:
            # YAML has the encodings of JSON. Bad bytes matter only in a value, not in a comment.
            return data.decode(json.detect_encoding(data), "replace")
        message = f"is too large to be a config (over {MAX_SIZE >> 20} MiB); name the YAML file"
    raise Invalid(Problem((), message))


def _validate(
    data: Mapping[str, object],
    folder: Path,
    listen: str | None = None,
    found: Sequence[Problem] = (),
) -> Config:
    problems = list(found)
    filled = fill_variables(data if listen is None else {**data, "listen": listen}, problems)
    providers = data.get("providers")
    names = tuple(str(name).strip() for name in providers) if isinstance(providers, Mapping) else ()
    try:
        config = Config.model_validate(filled, context=Context(folder, names))
    except ValidationError as error:
        # A value whose variable is unset would be reported a second time, as malformed.
        reported = {path for p in problems for path in (p.path, (*p.path, 0))}
        problems += [problem for problem in explain(error) if problem.path not in reported]
    if problems:
        raise Invalid(*problems)
    return config
