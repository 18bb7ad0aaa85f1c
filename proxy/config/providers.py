"""A provider: where it is, what it speaks and how to sign in to it."""

import os
import re
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from proxy.config import clouds
from proxy.config.errors import Invalid, Problem, refuse
from proxy.config.extras import require_extra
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
    one_of,
)
from proxy.config.headers import (
    CREDENTIAL_HEADERS,
    NEVER_FORWARDED,
    ForwardedHeader,
    HeaderName,
    Headers,
)
from proxy.config.keys import clean_key, read_key_file
from proxy.config.units import Duration
from proxy.config.urls import BaseUrl, proxy_url
from proxy.formats import DEFAULT_FORMAT, FORMATS
from proxy.providers.names import is_claude
from proxy.providers.presets import PRESETS, Preset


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


CaFile = Annotated[Path, BeforeValidator(_ca_file)]


def _credentials_file(value: object, info: ValidationInfo) -> Path:
    try:
        (path := absolute_path(value, info)).open("rb").close()
    except OSError as error:
        raise _unreadable(error, info) from None
    return path


def _role(text: str) -> str:
    if not re.fullmatch(r"arn:[\w-]+:iam::\d+:role/\S+", text.strip()):
        raise ValueError("not a role's ARN; write one like arn:aws:iam::123456789012:role/NAME")
    return text.strip()


_CREDENTIAL_KEYS = ("api_key", "api_key_file", "api_key_command", "forward_auth")
_BEDROCK_KEY = "AWS_BEARER_TOKEN_BEDROCK"
CLOUD_KEYS = {
    "region": ("bedrock", "vertex"),
    "profile": ("bedrock",),
    "role_arn": ("bedrock",),
    "project": ("vertex",),
    "credentials_file": ("vertex",),
}
_Identifier = Annotated[str, AfterValidator(clouds.identifier)]
_PresetName = Annotated[str, one_of("preset", PRESETS), WithJsonSchema({"enum": [*PRESETS]})]
_Apis = Annotated[
    tuple[Annotated[str, one_of("format", FORMATS), WithJsonSchema({"enum": [*FORMATS]})], ...],
    OneOrMany,
    NotEmpty,
    AfterValidator(lambda apis: tuple(dict.fromkeys(apis))),
]


class ProviderLimits(Section):
    """What all replicas together may send a provider. Further requests go to the next target."""

    requests_per_minute: Count | None = None
    """The most requests in any minute, retries included."""
    tokens_per_minute: Count | None = None
    """The most tokens in any minute, input and output together."""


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
    api_key_command: Annotated[tuple[str, ...], OneOrMany, NotEmpty] = Field((), repr=False)
    """A program and its arguments, which prints the key. It is run with no shell."""
    api_key_ttl: Duration = 300.0
    """How long the command's key is used."""
    auth: Annotated[Literal["key", "entra"], one_of("sign-in", ("key", "entra"))] = "key"
    """entra signs in with Azure's default credentials, in place of a key."""
    region: _Identifier | None = None
    """For bedrock and vertex. Default: as their own tools choose it."""
    profile: Name | None = None
    """For bedrock: the AWS profile to sign in with."""
    role_arn: Annotated[str, AfterValidator(_role)] | None = None
    """For bedrock: a role to assume."""
    project: _Identifier | None = None
    """For vertex. Default: GOOGLE_CLOUD_PROJECT, else that of the credentials' file."""
    credentials_file: Annotated[Path, BeforeValidator(_credentials_file)] | None = None
    """For vertex: a file to sign in with, in place of Google's default credentials."""
    models: Annotated[dict[Name, Name], BlankIsEmpty] = Field(default_factory=dict)
    """This provider's name for each model."""
    auth_header: HeaderName | None = None
    """The header that carries the key. Default: the preset's, else the format's own."""
    headers: Annotated[Headers, BlankIsEmpty] = Field(default_factory=dict, repr=False)
    """Added to every request."""
    query: Annotated[dict[Name, str], BlankIsEmpty] = Field(default_factory=dict, repr=False)
    """Added to every request's URL."""
    proxy: Annotated[str, AfterValidator(proxy_url)] | None = Field(default=None, repr=False)
    """An HTTP proxy to reach it through. Default: HTTPS_PROXY and NO_PROXY decide."""
    ca_file: CaFile | None = None
    """A PEM file of certificate authorities to trust for this provider."""
    concurrent: Count | None = None
    """The most requests that it is sent at once. Further ones go to the next target."""
    limits: Annotated[ProviderLimits, BlankIsEmpty] = Field(default_factory=ProviderLimits)
    """Its own rate limits, which replicas share."""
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
    _folder: Path

    def url(self, api: str, path: str) -> str:
        """The URL of an endpoint such as `chat/completions`, without `query`."""
        return f"{self._base.root(api, PRESETS.get(self.preset or ''))}/{path}"

    @property
    def vendor(self) -> str | None:
        """Its preset or, if it has none, the preset whose address it has."""
        return self._vendor

    @property
    def folder(self) -> Path:
        """Where its command is run."""
        return self._folder

    @property
    def cloud(self) -> str | None:
        return PRESETS[self.preset].cloud if self.preset else None

    @property
    def sign_in(self) -> str | None:
        """The extra that fetches its credentials, if one does."""
        if self.auth == "entra":
            return "azure"
        return None if self._credential_keys() else self.cloud

    @property
    def has_own_credential(self) -> bool:
        """Whether requests to it are signed by the operator."""
        has_key = self.api_key or self.api_key_file or self.api_key_command
        return bool(has_key or self.sign_in or CREDENTIAL_HEADERS & self.headers.keys())

    def name_for(self, model: str) -> str | None:
        """None if it is a cloud that is not known to have the model."""
        spell = PRESETS[self.preset].spell if self.preset else None
        return self.models.get(model) or (spell(model, self.region or "") if spell else model)

    def formats_for(self, model: str) -> tuple[str, ...]:
        """A cloud serves Claude in its first format, and other models in its second."""
        if len(self.api) == 1 or not (self.preset and self.cloud):
            return self.api
        claudes, others = PRESETS[self.preset].roots
        return (claudes if is_claude(model) else others,)

    @model_validator(mode="after")
    def _complete(self, info: ValidationInfo) -> Self:
        preset = PRESETS[self.preset] if self.preset else None
        self._folder = Context.of(info).folder
        refuse(self._misplaced_keys(preset))
        if preset and preset.cloud:
            self._find_cloud(preset.cloud)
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
        if self.auth == "entra":
            self._fill(auth_header="authorization")
        if extra := self.sign_in:
            require_extra(extra)
        elif preset and preset.key_variable and not self._credential_keys():
            self._fill(api_key=_usual_key(preset.key_variable, at_home=base.is_home_of(preset)))
        refuse(self._credential_conflicts())
        if self.auth_header in self.forward_headers:
            raise Invalid(Problem(("forward_headers",), f"{self.auth_header} {NEVER_FORWARDED}"))
        return self

    def _find_cloud(self, cloud: str) -> None:
        if cloud == "aws":
            require_extra(cloud)  # It reads the streams too.
            region = self.region or clouds.aws_region(self.base_url, self.profile)
            is_usual = not (self.base_url or self._credential_keys() or self._cloud_credential())
            if is_usual and os.environ.get(_BEDROCK_KEY):
                self._fill(api_key=_usual_key(_BEDROCK_KEY, at_home=True))
        else:
            region = self.region or clouds.google_region()
            self._fill(project=self.project or clouds.google_project(self.credentials_file))
        self._fill(region=region, base_url=self.base_url or clouds.origin(cloud, region))

    def _misplaced_keys(self, preset: Preset | None) -> Iterator[Problem]:
        for key, presets in CLOUD_KEYS.items():
            if getattr(self, key) and self.preset not in presets:
                yield Problem(
                    (key,), f"is for `preset: {' or '.join(presets)}`; set that, or remove it"
                )
        if "api_key_ttl" in self.model_fields_set and not self.api_key_command:
            yield Problem(("api_key_ttl",), "needs api_key_command; add that, or remove it")
        command = self.api_key_command
        if len(command) == 1 and " " in command[0] and not (self._folder / command[0]).exists():
            yield Problem(("api_key_command",), "is run with no shell; write [program, argument]")
        if preset and preset.cloud and not preset.roots.keys() >= set(self.api):
            yield Problem(("api",), f"{self.preset} speaks {' and '.join(preset.roots)}; remove it")

    def _cloud_credential(self) -> list[str]:
        keys = [key for key in ("profile", "role_arn", "credentials_file") if getattr(self, key)]
        return [*keys[:1], *["auth"] * (self.auth == "entra")]

    def _parse_base_url(self, preset: Preset | None) -> BaseUrl:
        if text := self.base_url or (preset and preset.origin):
            try:
                return BaseUrl.parse(text, preset)
            except ValueError as error:
                raise Invalid(Problem(("base_url",), str(error))) from None
        fix = "add your resource's endpoint" if preset else "add it, or name a preset"
        raise Invalid(Problem(("base_url",), f"is missing; {fix}"))

    def _credential_keys(self) -> list[str]:
        return [key for key in _CREDENTIAL_KEYS if getattr(self, key)]

    def _credential_conflicts(self) -> Iterator[Problem]:
        if not (keys := self._credential_keys() + self._cloud_credential()):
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
