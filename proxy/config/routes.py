"""A route: the ordered targets for some model names."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Literal, Self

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
from proxy.config.fields import (
    BlankIsEmpty,
    Context,
    Count,
    Name,
    NotEmpty,
    OneOrMany,
    Section,
    one_of,
)
from proxy.config.globs import compile_globs
from proxy.config.prices import Price
from proxy.config.profile import ProfileOverride
from proxy.config.tuning import AttemptTimeouts
from proxy.config.units import Duration
from proxy.config.values import as_json
from proxy.core.failure import FailureKind
from proxy.formats import FORMATS, json
from proxy.providers.presets import PRESETS

PLACEHOLDER = re.compile(r"\{(\w+)\}")
ENDPOINT_GROUPS = ("completions", "moderations", "images", "audio", "rerank")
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


def _sizes_nothing(defaults: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """What is held of a budget for a request does not count these."""
    for wire in FORMATS.values():
        for name in (*wire.output_limits, *wire.choices_fields):
            if json.inside(defaults, name) is not None:
                raise ValueError(f"{name} sets the size of an answer; move it to `params`")
    return defaults


def _droppable(name: str) -> str:
    api, dot, field = name.rpartition(".")
    if dot and api not in FORMATS:
        raise ValueError(f"write FIELD, or FORMAT.FIELD with one of: {', '.join(FORMATS)}")
    if field in _RESERVED_PARAMS:
        raise ValueError("is needed to route the request; remove it")
    return name


_Pattern = Annotated[Name, AfterValidator(_one_pattern)]
_Kinds = Annotated[
    tuple[Annotated[FailureKind, one_of("kind of failure", tuple(FailureKind))], ...], OneOrMany
]
_Params = dict[
    Annotated[Name, AfterValidator(_free_param)],
    Annotated[JsonValue, PlainValidator(as_json), WithJsonSchema({})],
]


class Continuation(StrEnum):
    NONE = "none"
    PREFILL = "prefill"
    PROMPT = "prompt"


def _weight(number: float) -> float:
    if not 0 < number < math.inf:
        raise ValueError("must be above zero; to leave a member out, remove it")
    return number


class Target(Section):
    """A provider, and a model on it."""

    provider: Annotated[Name, AfterValidator(_known_provider)]
    """One of the names under providers."""
    name: Name = ""
    """For metrics. Default: the provider's, or PROVIDER/MODEL if the route repeats it."""
    model: Name | None = None
    """The model to ask for, where {model} is the client's and {1} what the first * matched."""
    base_model: Name | None = None
    """The model that it is, for prices and its profile. It takes the same placeholders."""
    context_window: Count | None = None
    """In tokens, for the list of models."""
    max_output_tokens: Count | None = None
    """A cap on the output tokens that the client asks for."""
    params: Annotated[_Params, BlankIsEmpty] = Field(default_factory=dict, repr=False)
    """Body fields to set for this target. null removes one."""
    default_params: Annotated[_Params, BlankIsEmpty, AfterValidator(_sizes_nothing)] = Field(
        default_factory=dict, repr=False
    )
    """Body fields to set where a request for an answer has none of its own."""
    price: Price | None = None
    """Replaces the built-in prices."""
    timeouts: AttemptTimeouts | None = None
    """Replaces the top-level timeouts that it names."""
    continuation: Annotated[Continuation, one_of("way", tuple(Continuation))] = Continuation.NONE
    """How it is asked to finish a text answer that broke at another target."""
    profile: Annotated[ProfileOverride, BlankIsEmpty] = ProfileOverride()
    """Overrides what backstay believes of the model."""
    only_for: Annotated[_Kinds, NotEmpty] = ()
    """It is tried only after a failure of these kinds. Default: after any."""
    pin: bool = True
    """false lets it rescue, but no session is ever pinned to it."""

    # Set by `resolved`, and no keys of the config.
    objection: ClassVar[str | None] = None
    """Why its provider cannot be asked for the model that a client named."""
    formats: ClassVar[tuple[str, ...]] = ()
    """Those in which its provider serves that model."""

    @property
    def may_pin(self) -> bool:
        return self.pin and not self.only_for

    @property
    def has_request_price(self) -> bool:
        return self.price is not None and self.price.request is not None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.only_for and self.pin and "pin" in self.model_fields_set:
            why = "a pinned session would start here, which only_for forbids; remove one of them"
            refuse([Problem(("pin",), why)])
        return self


class Member(Target):
    """A target in a pool."""

    weight: Annotated[float, AfterValidator(_weight)] = 1
    """Its share of the sessions, against the other members' weights."""


class Pool(Section):
    """Targets that share one step of a route. Each session tries them in an order of its own."""

    pool: Annotated[tuple[Member, ...], NotEmpty]


def _step(value: object, info: ValidationInfo) -> Target | Pool:
    kind = Pool if isinstance(value, Mapping) and "pool" in value else Target
    return kind.model_validate(value, context=info.context)


_Step = Annotated[Target | Pool, PlainValidator(_step, json_schema_input_type=Target | Pool)]


class Route(Section):
    """The targets to try, in order, for some model names."""

    name: Name = ""
    """For metrics and for clients' routes. Default: the first pattern."""
    model: Annotated[tuple[_Pattern, ...], OneOrMany, NotEmpty]
    """The model names it takes: a case-sensitive glob, or a list of them."""
    steps: Annotated[tuple[_Step, ...], NotEmpty] = Field(alias="targets")
    """The primary first, then its fallbacks."""
    delivery: Annotated[Literal["live", "whole"], one_of("delivery", ("live", "whole"))] = "live"
    """whole keeps a streamed answer back until it is complete, so that any break is recovered."""
    hedge_after: Duration | None = None
    """With no content by then, the next target starts too."""
    fallback_on: _Kinds = ()
    """Kinds of failure that go on to the next target, besides the usual ones."""
    keep_responses: Duration | None = None
    """How long stored Responses are kept here, so that any target can go on from one."""
    endpoints: Annotated[
        tuple[Annotated[str, one_of("endpoint", ENDPOINT_GROUPS)], ...], OneOrMany
    ] = ()
    """Further OpenAI-style endpoints that it serves."""
    drop_fields: Annotated[tuple[Annotated[Name, AfterValidator(_droppable)], ...], OneOrMany] = ()
    """A request's fields that no target is sent. FORMAT.FIELD is dropped only in that format."""

    @cached_property
    def targets(self) -> tuple[Target, ...]:
        """All of them, with a pool's members as they are written."""
        return tuple(target for step in self.steps for target in _members(step))

    @cached_property
    def has_pools(self) -> bool:
        return any(isinstance(step, Pool) for step in self.steps)

    @cached_property
    def is_whole(self) -> bool:
        return self.delivery == "whole"

    @cached_property
    def continues(self) -> bool:
        ways = {target.continuation for target in self.targets}
        return not self.is_whole and ways != {Continuation.NONE}

    def matches(self, model: str) -> bool:
        return compile_globs(self.model).fullmatch(model) is not None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        uses = Counter(each.provider for step in self.steps for each in _members(step))
        steps = self._steps_with(partial(_named, uses=uses))
        self._fill(name=self.name or self.model[0], steps=steps)
        places = [at for at, step in enumerate(steps) for _ in _members(step)]
        refuse(repeated_names("targets", (target.name for target in self.targets), places))
        refuse(_never_first(steps[0]))
        refuse(self._wrong_placeholders())
        return self

    def _wrong_placeholders(self) -> Iterator[Problem]:
        stars = min(pattern.count("*") for pattern in self.model)
        known = ["model", *map(str, range(1, stars + 1))]
        for at, step in enumerate(self.steps):
            for place, target in enumerate(_members(step)):
                inside = ("pool", place) if isinstance(step, Pool) else ()
                for key in ("model", "base_model"):
                    if wrong := set(PLACEHOLDER.findall(getattr(target, key) or "")) - set(known):
                        usable = ", ".join(f"{{{each}}}" for each in known)
                        why = f"has {{{min(wrong)}}}; this route's patterns allow only {usable}"
                        yield Problem(("targets", at, *inside, key), why)

    def _steps_with(self, change: Callable[[Target], Target]) -> tuple[Target | Pool, ...]:
        return tuple(
            step.model_copy(update={"pool": tuple(map(change, step.pool))})
            if isinstance(step, Pool)
            else change(step)
            for step in self.steps
        )

    def with_targets(self, change: Callable[[Target], Target]) -> "Route":
        # Not `model_copy`, which would bring the cached properties along.
        fields: dict[str, Any] = {name: getattr(self, name) for name in Route.model_fields}
        fields["steps"] = self._steps_with(change)
        return Route.model_construct(**fields)


def _never_first(step: Target | Pool) -> Iterator[Problem]:
    why = "no failure comes before the first target; move this one down, or remove only_for"
    for at, each in enumerate(_members(step)):
        if each.only_for:
            inside = ("pool", at) if isinstance(step, Pool) else ()
            yield Problem(("targets", 0, *inside, "only_for"), why)


def _members(step: Target | Pool) -> tuple[Target, ...]:
    return step.pool if isinstance(step, Pool) else (step,)


def repeated_names(key: str, names: Iterable[str], places: Sequence[int] = ()) -> Iterator[Problem]:
    """A problem for each item of the list `key` that has the name of an earlier one."""
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        place = places[index] if places else index
        if name in first:
            yield Problem(
                (key, place, "name"),
                f"{key}[{first[name]}] is also named {name}; give this one its own name",
            )
        first.setdefault(name, place)


def _named(target: Target, uses: Counter[str]) -> Target:
    suffix = f"/{target.model}" if uses[target.provider] > 1 and target.model else ""
    return target.model_copy(update={"name": target.name or target.provider + suffix})
