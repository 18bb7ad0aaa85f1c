"""The Lua script that runs every step, and the keys that it is given."""

import hashlib
from importlib.resources import files

FORMAT = 1
PREFIX = f"{{backstay}}:{FORMAT}:"
"""Starts every key, and names the channel."""
FORMAT_KEY = "{backstay}:format"

# Each may use what those before it define.
_PARTS = (
    "prelude",
    "families",
    "pins",
    "bounds",
    "ledger",
    "requests",
    "operators",
    "approvals",
    "replicas",
)

SOURCE = "\n".join((files(__package__) / "lua" / f"{it}.lua").read_text() for it in _PARTS)
DIGEST = hashlib.sha1(SOURCE.encode(), usedforsecurity=False).hexdigest()
