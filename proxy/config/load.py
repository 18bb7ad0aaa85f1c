"""From a file, a dict or the command line to a checked `Config`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from proxy.config.document import Document
from proxy.config.errors import ConfigError, Invalid, Problem, shown, suggest
from proxy.config.explain import explain
from proxy.config.fields import Context
from proxy.config.presets import PRESETS
from proxy.config.root import Config
from proxy.config.text import decode
from proxy.config.variables import fill_variables

_MAX_FILE_BYTES = 4 * 1024**2


def load_config(path: Path, *, listen: str | None = None) -> Config:
    """The config in a YAML file, with `listen` in place of the file's own if it is given."""
    path = Path(path)
    try:
        document = Document(_read(path))
    except Invalid as error:
        raise _error(
            error.problems, lambda p: f"{path}:{p.line}" if p.line else f"{path}"
        ) from None
    if not isinstance(document.data, dict):
        what = "is empty" if document.data is None else "is not a block of keys"
        raise ConfigError(f"{path}:1: the file {what}; write `providers:` and `routes:` in it")

    def line(problem: Problem) -> int:
        return problem.line or document.line_of(problem.path)

    def origin(problem: Problem) -> str:
        overridden = listen is not None and problem.path == ("listen",)
        return "--listen" if overridden else f"{path}:{line(problem)}"

    try:
        return _validate(document.data, path.absolute().parent, listen, document.problems)
    except Invalid as error:
        raise _error(sorted(error.problems, key=line), origin) from None


def parse_config(data: Mapping[str, object]) -> Config:
    """The config in a dict. Relative paths start at the working directory."""
    try:
        return _validate(data, Path.cwd())
    except Invalid as error:
        raise _error(error.problems, lambda _: "") from None


def quick_config(primary: str, fallbacks: Sequence[str], *, listen: str | None = None) -> Config:
    """One route for every model, from targets written as `PRESET` or `PRESET/MODEL`."""
    targets = [_quick_target(text) for text in (primary, *fallbacks)]
    data = {
        "providers": {
            target["provider"]: _quick_provider(target["provider"]) for target in targets
        },
        "routes": [{"name": "default", "model": "*", "targets": targets}],
    }
    return parse_config(data if listen is None else {**data, "listen": listen})


def _quick_target(text: str) -> dict[str, str]:
    name, slash, model = text.strip().partition("/")
    if (preset := name.lower()) not in PRESETS:
        raise ConfigError(f"no preset is named {shown(name)}; {suggest(preset, PRESETS)}")
    return {"provider": preset, "model": model} if slash else {"provider": preset}


def _quick_provider(preset: str) -> dict[str, str]:
    variable = PRESETS[preset].url_variable
    return {"base_url": f"${{{variable}}}"} if variable else {}


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        message = "no such file; create it, or name another with --config"
    except IsADirectoryError:
        message = "is a folder; name the YAML file in it"
    except OSError as error:
        message = f"cannot be read ({error.strerror}); check its path and permissions"
    else:
        if len(data) <= _MAX_FILE_BYTES:
            return decode(data, errors="replace")
        message = "is too large to be a config; name the YAML file"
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


def _error(problems: Sequence[Problem], origin: Callable[[Problem], str]) -> ConfigError:
    return ConfigError(*dict.fromkeys(problem.describe(origin(problem)) for problem in problems))
