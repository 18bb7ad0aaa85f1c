"""How many processes serve the port."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import PlainValidator, WithJsonSchema

MOST = 64
NEEDS_REDIS = "several processes share their state through Redis; set `state: redis://HOST:PORT`"
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def parse_workers(value: object) -> int | Literal["auto"]:
    text = str(value).strip().lower()
    if text == "auto":
        return "auto"
    if text not in map(str, range(1, MOST + 1)):
        raise ValueError(f"must be a whole number from 1 to {MOST}, or `auto`")
    return int(text)


Workers = Annotated[
    int | Literal["auto"],
    PlainValidator(parse_workers),
    WithJsonSchema(
        {"anyOf": [{"type": "integer", "minimum": 1, "maximum": MOST}, {"type": "string"}]}
    ),
]


def worker_count(workers: int | Literal["auto"]) -> int:
    """`auto` is the cores that this process may use, within a container's quota."""
    if workers != "auto":
        return workers
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed = MOST
    with suppress(OSError, ValueError):  # There is no such file, or it says `max`.
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        allowed = math.ceil(quota / period)
    return min(cores or 1, allowed, MOST)
