"""A provider's key, and where it comes from."""

import structlog

from proxy.config import Provider, read_key_file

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
