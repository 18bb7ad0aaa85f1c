"""Hooks: Python objects and webhooks that hear of events, and may refuse a request."""

import base64
import importlib
import inspect
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, ValidationInfo, model_validator

from proxy.config.errors import Invalid, Problem, refuse, suggest
from proxy.config.fields import Context, Key, Name, NotEmpty, OneOrMany, Section
from proxy.config.units import Duration
from proxy.core.hooks import EVENT_TYPES, HOOK_METHODS


def _event_pattern(pattern: str) -> str:
    if not any(fnmatchcase(each, pattern) for each in EVENT_TYPES):
        raise ValueError(f"matches no event; {suggest(pattern, EVENT_TYPES)}")
    return pattern


def _web_address(text: str) -> str:
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return text
    except ValueError:
        pass
    raise ValueError("not a URL; write one such as https://hooks.example.com/backstay")


def _signing_key(secret: SecretStr) -> bytes:
    text = secret.get_secret_value().removeprefix("whsec_").rstrip("=")
    try:
        if key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True):
            return key
    except ValueError:
        pass
    raise ValueError("is not base64; make one with: echo whsec_$(openssl rand -base64 32)")


def _secret(secret: SecretStr) -> SecretStr:
    _signing_key(secret)
    return secret


Events = Annotated[tuple[Annotated[Name, AfterValidator(_event_pattern)], ...], OneOrMany, NotEmpty]


def event_types(globs: tuple[str, ...]) -> frozenset[str]:
    return frozenset(it for it in EVENT_TYPES if any(fnmatchcase(it, glob) for glob in globs))


class Hook(Section):
    """A Python hook or a webhook."""

    python: Name | None = None
    """MODULE:OBJECT, looked for from the config file's folder."""
    webhook: Annotated[Name, AfterValidator(_web_address)] | None = Field(default=None, repr=False)
    """The URL that each event is POSTed to."""
    secret: Annotated[Key, AfterValidator(_secret)] | None = None
    """Signs a webhook's events. Base64, with or without whsec_ before it."""
    events: Events = ("*",)
    """The types of event that it gets, as globs. Default: all."""
    timeout: Duration = 5.0
    """For each call or delivery."""

    _object: object = None

    @property
    def implementation(self) -> object:
        """The object that `python` names."""
        return self._object

    @property
    def signing_key(self) -> bytes:
        return _signing_key(self.secret) if self.secret else b""

    @property
    def event_types(self) -> frozenset[str]:
        return event_types(self.events)

    @model_validator(mode="after")
    def _complete(self, info: ValidationInfo) -> Self:
        refuse(self._conflicts())
        if self.python:
            try:
                self._object = _load(self.python, Context.of(info).folder)
            except ValueError as error:
                raise Invalid(Problem(("python",), str(error))) from None
        return self

    def _conflicts(self) -> Iterator[Problem]:
        if bool(self.python) == bool(self.webhook):
            yield Problem((), "needs either python or webhook; give each hook an entry of its own")
        elif self.webhook and not self.secret:
            yield Problem(("secret",), "is missing; add one, so the receiver can trust its events")
        elif self.python and self.secret:
            yield Problem(("secret",), "is only for a webhook; remove it")


def _load(name: str, folder: Path) -> object:
    module, _, attribute = name.partition(":")
    # First for this import only, so that a file in the folder cannot shadow a library later.
    sys.path.insert(0, str(folder))
    try:
        importlib.invalidate_caches()
        path = attribute.split(".") if attribute else []
        found = reduce(getattr, path, importlib.import_module(module))
        hook = found() if inspect.isclass(found) else found
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise ValueError(
            f"cannot be loaded ({cause}); write MODULE:OBJECT, for a module in {folder} "
            "or an installed one"
        ) from None
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))

    methods = [method for method in HOOK_METHODS if hasattr(hook, method)]
    if not methods:
        raise ValueError(f"has no hook method; give it one of {', '.join(HOOK_METHODS)}")
    for method in methods:
        if not inspect.iscoroutinefunction(getattr(hook, method)):
            raise ValueError(f"its {method} is not async; write `async def {method}`")
    return hook
