"""A short name for all that a config does, by which replicas are compared."""

import hashlib
import json
from collections.abc import Set
from pathlib import Path

from pydantic import BaseModel, SecretStr

from proxy.config.clients import Client
from proxy.config.root import Config
from proxy.config.tuning import Timeouts

_EACH_ITS_OWN = {"listen", "state", "store", "workers"}
"""Where a replica listens and reaches its stores, and how many processes it has."""
_ROUNDS = 50_000


def config_digest(config: Config) -> str:
    """Slow on purpose: whoever knows the rest of the config could try guesses at its secrets."""
    settings = json.dumps(config, default=_plain, sort_keys=True).encode()
    return hashlib.pbkdf2_hmac("sha256", settings, b"backstay config", _ROUNDS, 6).hex()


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
        case Path():  # Replicas may have their own folders, and their own tokens in them.
            return value.name
        case Set():
            return sorted(value)
    return str(value)


def _fields(section: BaseModel) -> dict[str, object]:
    return {it: getattr(section, it) for it in type(section).model_fields.keys() - _EACH_ITS_OWN}
