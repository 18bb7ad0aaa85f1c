"""The secrets that a config holds, so that they can be kept out of what is stored."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from pydantic import BaseModel, SecretStr

from proxy.config.history import PostgresUrl
from proxy.config.keys import read_key_file
from proxy.config.root import Config
from proxy.config.state import RedisUrl
from proxy.core.secrets import secrets_in


def secrets_of(config: Config) -> list[str]:
    found = [*_marked_secret(config)]
    for provider in config.providers.values():
        found += secrets_in(provider.headers, provider.query)
        if provider.api_key_file:
            with suppress(OSError, ValueError):
                found.append(read_key_file(provider.api_key_file))
    for each in config.notify:
        found += each.secrets
    if isinstance(config.state, RedisUrl) and config.state.password:
        found.append(config.state.password)
    if isinstance(config.history_store, PostgresUrl):
        found += config.history_store.passwords
    return found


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
