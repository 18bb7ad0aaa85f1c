"""A short name for all that a config does, by which replicas are compared."""

import hashlib
import json
from collections.abc import Set
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, SecretStr

from proxy.config.clients import Client
from proxy.config.keys import read_key_file
from proxy.config.root import Config
from proxy.config.tuning import Timeouts

_EACH_ITS_OWN = {"listen", "state", "store", "workers"}
"""Where a replica listens and reaches its stores, and how many processes it has."""
_ROUNDS = 50_000


class ConfigDigest:
    def __init__(self, config: Config) -> None:
        self._settings = hashlib.sha256(json.dumps(config, default=_plain, sort_keys=True).encode())
        self._key_files = [it.api_key_file for _, it in sorted(config.providers.items())]

    def now(self) -> str:
        """A provider's key file takes effect with no reload, so it is read each time."""
        whole = self._settings.copy()
        for path in filter(None, self._key_files):
            with suppress(OSError, ValueError):
                whole.update(b"\0" + read_key_file(path).encode())
        return _stretched(whole.digest())


@lru_cache(maxsize=8)
def _stretched(digest: bytes) -> str:
    """Slow on purpose: whoever knows the rest of the config could try guesses at its secrets."""
    return hashlib.pbkdf2_hmac("sha256", digest, b"backstay config", _ROUNDS, 6).hex()


def _plain(value: object) -> object:
    match value:
        case Client():
            return _fields(value) | {"key": None, "key_sha256": value.digest.hex()}
        case Timeouts():  # One that is written down overrides, even with the default's value.
            return _fields(value) | {"written": value.model_fields_set}
        case BaseModel():
            return _fields(value)
        case SecretStr():
            return value.get_secret_value()
        case Path():  # Replicas may keep their files in different folders.
            return value.name
        case Set():
            return sorted(value)
    return str(value)


def _fields(section: BaseModel) -> dict[str, object]:
    return {it: getattr(section, it) for it in type(section).model_fields.keys() - _EACH_ITS_OWN}
