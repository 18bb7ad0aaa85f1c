"""A provider's key: where it comes from, and keeping it out of what anyone else sees."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

import structlog
from yarl import URL

from proxy.config import Provider, read_key_file

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(r"auth|key|token|secret|password|credential|^sig|^code$", re.IGNORECASE)
# Providers echo a refused key with its middle starred out, which still gives some of it away.
_STARRED_KEY = re.compile(r"(?<![\w-])[\w-]{2,64}\*{4,}[\w-]+")
_SHORTEST_SECRET = 4

log = structlog.get_logger()


class Key:
    """The configured key. One in a file is read again when the file changes."""

    def __init__(self, name: str, provider: Provider) -> None:
        self._provider = name
        self._file = provider.api_key_file
        self._value = provider.api_key.get_secret_value() if provider.api_key else None
        self._version: tuple[int, int, int] | None = (0, 0, 0)
        self.get()

    def get(self) -> str | None:
        if self._file is None:
            return self._value
        try:
            stat = self._file.stat()
            if (version := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._version:
                self._value, self._version = read_key_file(self._file), version
        except (OSError, ValueError) as error:
            # The file may be in the middle of being replaced, so the last key stays in use.
            if self._version is not None:
                log.warning("key_file.unreadable", provider=self._provider, error=str(error))
            self._version = None
        return self._value


def secrets_in(*fields: Mapping[str, str]) -> list[str]:
    """The values of the headers or query parameters that are named like credentials."""
    values = (value for each in fields for name, value in each.items() if _SECRET_NAME.search(name))
    return [value.rpartition(" ")[2] for value in values]


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET and secret.isprintable():
            # As it is, as JSON may write it, and as a URL would carry it.
            in_url = URL().with_query(k=secret).raw_query_string.removeprefix("k=")
            for form in {secret, secret.replace("/", "\\/"), in_url, quote(secret, "")}:
                text = text.replace(form, REDACTED)
    return _STARRED_KEY.sub(REDACTED, text)
