"""`backstay keygen`."""

import hashlib
import secrets

from proxy.cli.output import say


def keygen() -> None:
    """Print a new client key, and the key_sha256 that stands for it in the config."""
    key = f"bk-{secrets.token_urlsafe(32)}"
    say(f"key: {key}")
    say(f"key_sha256: {hashlib.sha256(key.encode()).hexdigest()}")
