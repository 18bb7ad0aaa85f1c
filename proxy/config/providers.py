"""A provider: where it is, what it speaks and how to sign in to it."""

import os
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from proxy.config.errors import Invalid, Problem, refuse, suggest
from proxy.config.failures import FailureRule
from proxy.config.fields import (
    BlankIsEmpty,
    Context,
    Count,
    Key,
    Name,
    NotEmpty,
    OneOrMany,
    Section,
    absolute_path,
)
from proxy.config.headers import (
    CREDENTIAL_HEADERS,
    NEVER_FORWARDED,
    ForwardedHeader,
    HeaderName,
    Headers,
)
from proxy.config.keys import clean_key, read_key_file
from proxy.config.urls import BaseUrl, proxy_url
from proxy.formats import DEFAULT_FORMAT, FORMATS
from proxy.providers.presets import PRESETS, Preset


def _preset_name(text: str) -> str:
    if (name := text.strip().lower()) not in PRESETS:
        raise ValueError(f"no such preset; {suggest(name, PRESETS)}")
    return name


def _api(value: object) -> str:
    if (name := str(value).strip().lower()) not in FORMATS:
        raise ValueError(f"no such format; {suggest(name, FORMATS)}")
    return name


def _unreadable(error: OSError, info: ValidationInfo) -> ValueError:
    # The path is left out: a key pasted in its place must not be printed.
    return ValueError(
        f"cannot read the file ({error.strerror}); "
        f"check the path, which starts at {Context.of(info).folder} if it is relative"
    )


def _key_file(value: object, info: ValidationInfo) -> Path:
    path = absolute_path(value, info)
    try:
        read_key_file(path)
    except OSError as error:
        raise _unreadable(error, info) from None
    return path


def _ca_file(value: object, info: ValidationInfo) -> Path:
    path = absolute_path(value, info)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError:
        raise ValueError(
            "the file holds no certificate that can be loaded; save it as PEM, in ASCII"
        ) from None
    except OSError as error:
        raise _unreadable(error, info) from None
    return path


_PresetName = Annotated[str, AfterValidator(_preset_name), WithJsonSchema({"enum": [*PRESETS]})]
_Apis = Annotated[
    tuple[Annotated[str, BeforeValidator(_api), WithJsonSchema({"enum": [*FORMATS]})], ...],
    OneOrMany,
    NotEmpty,
    AfterValidator(lambda apis: tuple(dict.fromkeys(apis))),
]


class Provider(Section):
    """A server that answers model requests."""

    preset: _PresetName | None = None
    """The vendor whose address, formats and key variable apply. Default: the provider's name."""
    api: _Apis = ()
    """The formats it speaks. Default: the preset's, else that of a pasted endpoint, else chat."""
    base_url: str = ""
    """As the vendor's SDK takes it; a bare host or a whole endpoint will do too."""
    api_key: Key | None = None
    """Default: the preset's usual variable, if base_url is the preset's own."""
    api_key_file: Annotated[Path, BeforeValidator(_key_file)] | None = None
    """A file that holds the key. It is read again when it changes."""
    auth_header: HeaderName | None = None
    """The header that carries the key. Default: the preset's, else the format's own."""
    headers: Annotated[Headers, BlankIsEmpty] = Field(default_factory=dict, repr=False)
    """Added to every request."""
    query: Annotated[dict[Name, str], BlankIsEmpty] = Field(default_factory=dict, repr=False)
    """Added to every request's URL."""
    proxy: Annotated[str, AfterValidator(proxy_url)] | None = Field(default=None, repr=False)
    """An HTTP proxy to reach it through. Default: HTTPS_PROXY and NO_PROXY decide."""
    ca_file: Annotated[Path, BeforeValidator(_ca_file)] | None = None
    """A PEM file of certificate authorities to trust for this provider."""
    concurrent: Count | None = None
    """The most requests that it is sent at once. Further ones go to the next target."""
    forward_auth: bool = False
    """Pass on the caller's own credential in place of a key."""
    forward_headers: Annotated[tuple[ForwardedHeader, ...], OneOrMany] = ()
    """The caller's headers to pass on, by name or glob. Never a credential or a cookie."""
    trust_end_marker: bool = False
    """Accept a stream that ends with an end marker but no finish reason."""
    failures: tuple[FailureRule, ...] = ()
    """What its errors mean. Tried before the built-in rules; the first that fits wins."""

    _base: BaseUrl
    _vendor: str | None

    def url(self, api: str, path: str) -> str:
        """The URL of an endpoint such as `chat/completions`, without `query`."""
        return f"{self._base.root(api, PRESETS.get(self.preset or ''))}/{path}"

    @property
    def vendor(self) -> str | None:
        """Its preset or, if it has none, the preset whose address it has."""
        return self._vendor

    @property
    def has_own_credential(self) -> bool:
        """Whether requests to it are signed by the operator."""
        return bool(self.api_key or self.api_key_file or CREDENTIAL_HEADERS & self.headers.keys())

    @model_validator(mode="after")
    def _complete(self) -> Self:
        preset = PRESETS[self.preset] if self.preset else None
        self._base = base = self._parse_base_url(preset)
        hosted = (
            name for name, it in PRESETS.items() if it.key_variable and it.origin == base.origin
        )
        self._vendor = self.preset or next(hosted, None)
        self._fill(
            api=self.api or _default_apis(base, preset),
            base_url=base.origin + base.path,
            query=base.query | self.query,
            auth_header=self.auth_header or (preset.auth_header if preset else None),
        )
        if preset and preset.key_variable and not self._credential_keys():
            self._fill(api_key=_usual_key(preset.key_variable, at_home=base.is_home_of(preset)))
        refuse(self._credential_conflicts())
        if self.auth_header in self.forward_headers:
            raise Invalid(Problem(("forward_headers",), f"{self.auth_header} {NEVER_FORWARDED}"))
        return self

    def _parse_base_url(self, preset: Preset | None) -> BaseUrl:
        if text := self.base_url or (preset and preset.origin):
            try:
                return BaseUrl.parse(text, preset)
            except ValueError as error:
                raise Invalid(Problem(("base_url",), str(error))) from None
        fix = "add your resource's endpoint" if preset else "add it, or name a preset"
        raise Invalid(Problem(("base_url",), f"is missing; {fix}"))

    def _credential_keys(self) -> list[str]:
        return [key for key in ("api_key", "api_key_file", "forward_auth") if getattr(self, key)]

    def _credential_conflicts(self) -> Iterator[Problem]:
        if not (keys := self._credential_keys()):
            return
        for other in keys[1:]:
            yield Problem((other,), f"cannot be used together with {keys[0]}; keep one of them")
        own = {FORMATS[api].auth_header for api in self.api}
        for name in sorted(self.headers.keys() & ({self.auth_header} if self.auth_header else own)):
            yield Problem(
                ("headers", name),
                f"{keys[0]} already fills this header; remove it, or set auth_header to another",
            )


def _default_apis(base: BaseUrl, preset: Preset | None) -> tuple[str, ...]:
    if preset is None:
        return (base.endpoint_api or DEFAULT_FORMAT.name,)
    only = tuple(api for path, api in preset.only_under.items() if path in base.path)
    return only or tuple(preset.roots)


def _usual_key(variable: str, *, at_home: bool) -> SecretStr:
    if not at_home:
        raise ValueError(
            f"has no key, since {variable} is not sent to another base_url unasked; "
            f"add `api_key: ${{{variable}}}`, or `preset: null` if the server needs none"
        )
    if not (text := os.environ.get(variable)):
        raise ValueError(f"has no key; set the variable {variable}")
    try:
        return SecretStr(clean_key(text))
    except ValueError as error:
        raise ValueError(f"in the variable {variable}, {error}") from None
