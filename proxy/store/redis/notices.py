"""What one replica tells the others."""

from typing import Literal

import msgspec
from msgspec import Struct


class Notice(Struct, frozen=True):
    type: Literal["cancel", "delete", "decision", "answer"]
    replica: str
    at: float
    session: str = ""
    ticket: str = ""
    """Pairs an answer with its decision."""
    body: str = ""


decode_notice = msgspec.json.Decoder(Notice, strict=False).decode
