"""The programs under test, and how to start each."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from bench.payloads import MODEL

ADMIN_TOKEN = "the-bench-admin-token"
NEW_MODEL = "gpt-4o-mini"
"""A real name, since a gateway may search its price list again and again for an unknown one."""


@dataclass(frozen=True, slots=True, eq=False)
class Gateway:
    name: str
    command: Callable[[int, str, Path], list[str]]
    """From the loopback port to listen on, the provider's URL and a folder of its own."""
    lag: float = 0
    """Seconds for which it may put off work that a request causes."""
    store: "Gateway | None" = None
    """A server to start first. Its port is given in $STORE_PORT."""
    model: str = MODEL
    """The name that it gives the provider."""
    env: Mapping[str, str] = field(default_factory=dict)
    headers: Callable[[str], Mapping[str, str]] = lambda _provider: {}
    """What each request to it must carry, from the provider's URL."""
    rewrites: bool = False
    """Whether it encodes answers anew, so that only their text and finish can be checked."""


def _relay(port: int, provider: str, _folder: Path) -> list[str]:
    return [sys.executable, "-m", "bench.relay", str(port), provider]


def _backstay(
    port: int, provider: str, folder: Path, *, model: str | None = None, **extra: object
) -> list[str]:
    apis = ["chat", "responses", "messages"]
    settings = {"api": apis, "base_url": provider, "api_key": "none"}
    targets = [{"provider": name, "model": model} for name in ("primary", "fallback")]
    config = {
        "providers": {"primary": settings, "fallback": settings}
        | {api: settings | {"api": api} for api in apis},
        "routes": [
            {"model": MODEL, "targets": targets},
            *({"model": f"only-{api}", "targets": [{"provider": api}]} for api in apis),
        ],
        **extra,
    }
    return serve(config, port, folder)


def serve(config: Mapping[str, object], port: int, folder: Path) -> list[str]:
    """The command that starts backstay with this config."""
    file = folder / "backstay.yaml"
    file.write_text(json.dumps({"listen": f"127.0.0.1:{port}", **config}))
    return [sys.executable, "-m", "proxy", "serve", "--config", str(file)]


def _redis(port: int, _provider: str, folder: Path) -> list[str]:
    where = ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
    return ["redis-server", *where, "--save", ""]


_on_redis = partial(
    _backstay, state="redis://127.0.0.1:${STORE_PORT}", admin={"token": ADMIN_TOKEN}
)

REDIS = Gateway("redis-server", _redis)
RELAY = Gateway("bare relay", _relay)
BACKSTAY = Gateway("backstay", _backstay, lag=0.85)  # It writes its history every 800 ms.
FORGETFUL = Gateway("history off", partial(_backstay, history=None), BACKSTAY.lag)
UNGUARDED = Gateway("guard off", partial(_backstay, sessions={"loop": None}), BACKSTAY.lag)
UNTRANSLATED = replace(BACKSTAY, name="untranslated")
RENAMING = Gateway("backstay", partial(_backstay, model=NEW_MODEL), BACKSTAY.lag, model=NEW_MODEL)
OPERATED = Gateway("backstay", partial(_backstay, state="state.db", admin={"token": ADMIN_TOKEN}))
GATED = Gateway(
    "approvals on",
    partial(_backstay, approvals={"presets": ["shell"]}, admin={"token": ADMIN_TOKEN}),
    BACKSTAY.lag,
)
ON_REDIS = Gateway("on Redis", _on_redis, BACKSTAY.lag, store=REDIS)
ONE_WORKER, TWO_WORKERS = (
    replace(ON_REDIS, name=name, command=partial(_on_redis, workers=count))
    for count, name in ((1, "one worker"), (2, "two workers"))
)
KEYED = replace(ON_REDIS, command=partial(_on_redis, require_keys=True, history=None))
