"""The files in the user's state folder through which the command line finds a running proxy."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec

from proxy.config.keys import read_key_file
from proxy.config.state import state_folder


def token_file() -> Path:
    return state_folder() / "admin.token"


def saved_token() -> str | None:
    return _read(token_file())


def generated_token() -> str:
    """The saved token, which is made on first use. Raises OSError."""
    path = token_file()
    if _read(path) is None:
        with _draft(secrets.token_urlsafe(32)) as draft:
            if path.exists() and _read(path) is None:
                draft.replace(path)
            else:
                # Unlike a rename, this loses to another proxy that starts at the same moment.
                with suppress(FileExistsError):
                    os.link(draft, path)
    return read_key_file(path)


def saved_url() -> str | None:
    return _running().get("url")


def saved_config() -> Path | None:
    """The running proxy's config file, which holds its token if that was not generated."""
    return Path(path) if (path := _running().get("config")) else None


@contextmanager
def advertised(url: str, config: Path | None = None) -> Iterator[None]:
    """It is only a convenience, so a folder that cannot be written is no error."""
    note = {"url": url, "config": str(config.absolute()) if config else ""}
    with suppress(OSError), _draft(json.dumps(note)) as draft:
        draft.replace(_running_file())
    try:
        yield
    finally:
        if saved_url() == url:
            with suppress(OSError):
                _running_file().unlink()


def _running_file() -> Path:
    return state_folder() / "running.json"


def _running() -> dict[str, str]:
    with suppress(ValueError):
        return msgspec.json.decode(_read(_running_file()) or "", type=dict[str, str])
    return {}


def _read(path: Path) -> str | None:
    try:
        return read_key_file(path)
    except (OSError, ValueError):
        return None


@contextmanager
def _draft(text: str) -> Iterator[Path]:
    """A whole file of mode 0600, ready to be put in place."""
    state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=state_folder(), delete=False) as file:
        file.write(f"{text}\n")
    try:
        yield Path(file.name)
    finally:
        Path(file.name).unlink(missing_ok=True)
