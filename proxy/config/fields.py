"""The base class and the field types that the config's models share."""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    SecretStr,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from proxy.config.errors import suggest
from proxy.config.keys import clean_key

T = TypeVar("T")


class Section(BaseModel):
    """A block of the config. A field's docstring is its description in the JSON Schema."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    def _fill(self, **values: object) -> None:
        """Set defaults that depend on other keys. For validators only: the model is frozen."""
        self.__dict__.update(values)


@dataclass(frozen=True, slots=True)
class Context:
    """What a validator needs to know beyond its own block."""

    folder: Path = field(default_factory=Path.cwd)
    providers: tuple[str, ...] = ()

    @staticmethod
    def of(info: ValidationInfo) -> "Context":
        return info.context if isinstance(info.context, Context) else Context()


def absolute_path(value: object, info: ValidationInfo) -> Path:
    """A path from the config, where a relative one starts at the file's folder."""
    if not isinstance(value, str | Path) or not (text := str(value).strip()) or "\0" in text:
        raise ValueError("not a path; write a file's name")
    try:
        return Context.of(info).folder / Path(text).expanduser()
    except RuntimeError:
        raise ValueError("no such home folder; write the path in full") from None


def _name(text: str) -> str:
    if not (name := text.strip()):
        raise ValueError("is empty; write a name")
    if odd := next((each for each in name if not each.isprintable()), None):
        raise ValueError(
            f"holds {_described(odd)} (U+{ord(odd):04X}); type the name again without it"
        )
    return name


def _described(unprintable: str) -> str:
    if unprintable == "\N{ZERO WIDTH JOINER}":
        return "the invisible joiner of a compound emoji"
    if unicodedata.category(unprintable) == "Cn":
        return "a character that this Python does not know"
    return "a line break or an invisible character"


def _key(secret: SecretStr) -> SecretStr:
    return SecretStr(clean_key(secret.get_secret_value()))


def _as_list(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    if value is None or isinstance(value, list | tuple):
        return validate(value)
    if isinstance(value, Mapping):
        raise ValueError("must be one value or a list; write [first, second]")
    return validate([value])


def _not_empty(items: T) -> T:
    if not items:
        raise ValueError("is empty; add at least one")
    return items


def one_of(what: str, known: Collection[str]) -> BeforeValidator:
    def check(value: object) -> str:
        if (name := str(value).strip().lower()) not in known:
            raise ValueError(f"no such {what}; {suggest(name, known)}")
        return name

    return BeforeValidator(check)


class _OneOrMany(WrapValidator):
    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> Any:
        many = handler(core)
        return {"anyOf": [many["items"], many]}


class _OrNull(BeforeValidator):
    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> Any:
        return {"anyOf": [handler(core), {"type": "null"}]}


Name = Annotated[str, AfterValidator(_name)]
Key = Annotated[SecretStr, AfterValidator(_key)]
Count = Annotated[int, Field(ge=1)]

OneOrMany = _OneOrMany(_as_list)
"""Takes a single value for a list of one."""
NotEmpty = AfterValidator(_not_empty)
BlankIsEmpty = _OrNull(lambda value: {} if value is None else value)
"""Takes a key with nothing under it for an empty block."""
