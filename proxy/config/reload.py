"""What a running process can take from a new config."""

from collections.abc import Mapping
from operator import attrgetter
from typing import TypeVar

from proxy.config.errors import ConfigError
from proxy.config.fields import Section
from proxy.config.root import Config

S = TypeVar("S", bound=Section)

NEED_RESTART = (
    "listen",
    "workers",
    "state",
    "history",
    "admin.listen",
    "allowed_origins",
    "limits.buffered",
    "sessions.max_turns",
)


def applicable(new: Config, running: Config) -> tuple[Config, list[str]]:
    """`new`, except for the changed keys that need a restart, and those keys."""
    kept = [key for key in NEED_RESTART if attrgetter(key)(new) != attrgetter(key)(running)]
    new = with_values(new, fixed_values(running))
    # Else dropping `clients` while moving to loopback would leave a public port open to all.
    if kept and (problems := [problem.describe() for problem in new.problems()]):
        raise ConfigError(f"Changing {', '.join(kept)} needs a restart. Until then:", *problems)
    return new, kept


def fixed_values(config: Config) -> dict[str, object]:
    return {key: attrgetter(key)(config) for key in NEED_RESTART}


def with_values(config: Config, values: Mapping[str, object]) -> Config:
    for key, value in values.items():
        if attrgetter(key)(config) != value:
            config = _with(config, key, value)
    return config


def _with(section: S, key: str, value: object) -> S:
    name, _, rest = key.partition(".")
    inner = _with(getattr(section, name), rest, value) if rest else value
    return section.model_copy(update={name: inner})
