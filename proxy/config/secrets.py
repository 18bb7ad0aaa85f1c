"""The secrets that a config holds, so that they can be kept out of what is stored."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel, SecretStr

from proxy.config import locator
from proxy.config.history import PostgresUrl
from proxy.config.keys import read_key_file
from proxy.config.root import Config
from proxy.config.state import RedisUrl
from proxy.config.urls import passwords_in, tokens_in
from proxy.core.secrets import secrets_in


class KnownSecrets:
    """Those of every config so far. A key that was replaced may still work, or be in an answer."""

    def __init__(self) -> None:
        self._found: frozenset[str] = frozenset()
        self._files: list[Path] = []

    def configure(self, config: Config) -> None:
        self._found, self._files = self._found.union(secrets_of(config)), _key_files(config)

    def current(self) -> frozenset[str]:
        """It reads the key files, which change with no reload."""
        self._found = self._found.union(_keys_in(self._files))
        return self._found


def secrets_of(config: Config) -> list[str]:
    found = [*_marked_secret(config), *_keys_in(_key_files(config))]
    for provider in config.providers.values():
        found += secrets_in(provider.headers, provider.query)
    for each in config.notify:
        found += tokens_in(each.url.get_secret_value())
    for url in (urlsplit(hook.webhook) for hook in config.hooks if hook.webhook):
        # Your own server's path may well be long words, which are no secret.
        tokens = [it for it in tokens_in(f"{url.path}?{url.query}") if re.search(r"\d", it)]
        found += [*tokens, *passwords_in(url)]
    if isinstance(config.state, RedisUrl) and config.state.password:
        found.append(config.state.password)
    if isinstance(config.history_store, PostgresUrl):
        found += config.history_store.passwords
    return found


def _key_files(config: Config) -> list[Path]:
    files = [it.api_key_file for it in config.providers.values() if it.api_key_file]
    return files if config.admin.all_tokens else [*files, locator.token_file()]


def _keys_in(files: list[Path]) -> Iterator[str]:
    for file in files:
        with suppress(OSError, ValueError):
            yield read_key_file(file)


def _marked_secret(value: object) -> Iterator[str]:
    match value:
        case SecretStr():
            yield value.get_secret_value()
        case BaseModel():
            yield from _marked_secret(vars(value))
        case Mapping():
            yield from _marked_secret([*value.values()])
        case list() | tuple():
            for each in value:
                yield from _marked_secret(each)
