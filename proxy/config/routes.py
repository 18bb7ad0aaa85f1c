"""A route: the ordered targets for some model names."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from proxy.config.errors import Problem, refuse, shown, suggest
from proxy.config.fields import BlankIsEmpty, Context, Count, Name, NotEmpty, OneOrMany, Section
from proxy.config.globs import compile_globs
from proxy.config.presets import PRESETS
from proxy.config.scalars import as_json
from proxy.config.tuning import AttemptTimeouts

_RESERVED_PARAMS = {
    "model": "cannot be set here; use the target's own `model`",
    "stream": "is for the client to choose; remove it",
}


def _known_provider(name: str, info: ValidationInfo) -> str:
    known = Context.of(info).providers
    if known and name not in known:
        fix = (
            f"add `{name}:` under providers"
            if name in PRESETS
            else suggest(name, map(shown, known))
        )
        raise ValueError(f"no provider is named {shown(name)}; {fix}")
    return name


def _one_pattern(pattern: str) -> str:
    if "," in pattern:
        raise ValueError('holds a comma; write several patterns as a list: ["first", "second"]')
    return pattern


def _free_param(name: str) -> str:
    if name in _RESERVED_PARAMS:
        raise ValueError(_RESERVED_PARAMS[name])
    return name


_Pattern = Annotated[Name, AfterValidator(_one_pattern)]
_Params = dict[
    Annotated[Name, AfterValidator(_free_param)],
    Annotated[JsonValue, PlainValidator(as_json), WithJsonSchema({})],
]


class Target(Section):
    """A provider, and a model on it."""

    provider: Annotated[Name, AfterValidator(_known_provider)]
    """One of the names under providers."""
    name: Name = ""
    """For metrics. Default: the provider's, or PROVIDER/MODEL if the route repeats it."""
    model: Name | None = None
    """The model to ask for. Default: the one that the client asked for."""
    max_output_tokens: Count | None = None
    """A cap on the output tokens that the client asks for."""
    params: Annotated[_Params, BlankIsEmpty] = Field(default_factory=dict, repr=False)
    """Body fields to set for this target. null removes one."""
    timeouts: AttemptTimeouts | None = None
    """Replaces the top-level timeouts that it names."""


class Route(Section):
    """The targets to try, in order, for some model names."""

    name: Name = ""
    """For metrics and for clients' routes. Default: the first pattern."""
    model: Annotated[tuple[_Pattern, ...], OneOrMany, NotEmpty]
    """The model names it takes: a case-sensitive glob, or a list of them."""
    targets: Annotated[tuple[Target, ...], NotEmpty]
    """The primary first, then its fallbacks."""

    def matches(self, model: str) -> bool:
        return compile_globs(self.model).fullmatch(model) is not None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        uses = Counter(target.provider for target in self.targets)
        targets = tuple(_named(target, uses[target.provider] > 1) for target in self.targets)
        self._fill(name=self.name or self.model[0], targets=targets)
        refuse(repeated_names("targets", (target.name for target in targets)))
        return self


def repeated_names(key: str, names: Iterable[str]) -> Iterator[Problem]:
    """A problem for each item of the list `key` that has the name of an earlier one."""
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        if first.setdefault(name, index) != index:
            yield Problem(
                (key, index, "name"),
                f"{key}[{first[name]}] is also named {name}; give this one its own name",
            )


def _named(target: Target, provider_repeats: bool) -> Target:
    suffix = f"/{target.model}" if provider_repeats and target.model else ""
    return target.model_copy(update={"name": target.name or target.provider + suffix})
