"""API keys, from the config, a variable or a file. No message here quotes one."""

import hashlib
import json
import re
import secrets
from pathlib import Path

KEY_FORM = re.compile(r"bk-[A-Za-z0-9_-]{43}(?![A-Za-z0-9_-])")
"""Of those from `new_key`."""
_MAX_FILE_BYTES = 64 * 1024


def clean_key(text: str) -> str:
    """The key without the white space around it, checked to be fit for a header."""
    key = text.strip()
    if not key:
        raise ValueError("the key is empty; fill it in")
    if not (key.isascii() and key.isprintable()):
        raise ValueError(
            "the key holds a line break or a character outside ASCII; copy it again, on its own"
        )
    return key


def new_key() -> str:
    """It has 256 random bits, so a plain hash is enough to store it by."""
    return f"bk-{secrets.token_urlsafe(32)}"


def digest_of(key: str) -> bytes:
    """Keys and tokens are looked up by this, so that timing can tell nothing about one."""
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()


def read_key_file(path: Path | str) -> str:
    """The key in a file. Raises OSError or ValueError."""
    with Path(path).open("rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise ValueError("the file is too large to be a key; name a file that holds only the key")
    return clean_key(data.decode(json.detect_encoding(data), "replace"))
