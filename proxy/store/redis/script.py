"""The Lua script that runs every step, its keys, and the messages that it passes on."""

import hashlib
from importlib.resources import files
from typing import Literal

import msgspec
from msgspec import Struct

FORMAT = 1
PREFIX = f"{{backstay}}:{FORMAT}:"
"""Starts every key, and names the channel."""
FORMAT_KEY = "{backstay}:format"

# Each may use what those before it define.
_PARTS = (
    "prelude",
    "families",
    "pins",
    "kept",
    "bounds",
    "budgets",
    "ledger",
    "requests",
    "operators",
    "providers",
    "roster",
    "approvals",
    "clients",
    "replicas",
)

SOURCE = "\n".join((files(__package__) / "lua" / f"{it}.lua").read_text() for it in _PARTS)
DIGEST = hashlib.sha1(SOURCE.encode(), usedforsecurity=False).hexdigest()


class ReplicaMessage(Struct, frozen=True):
    """What one replica tells the others."""

    type: Literal["cancel", "delete", "decision", "answer"]
    replica: str
    at: float
    session: str = ""
    ticket: str = ""
    """Pairs an answer with its decision."""
    body: str = ""


decode_message = msgspec.json.Decoder(ReplicaMessage, strict=False).decode
