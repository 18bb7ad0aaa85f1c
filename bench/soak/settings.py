"""The config that the proxy is soaked with."""

import base64
import json
from dataclasses import dataclass

from bench.soak import plan

ADMIN_TOKEN = "soak-admin-token-0123456789"
KEYS = {"main": "soak-main-key-0123456789", "solo": "soak-solo-key-0123456789"}
WEBHOOK_KEY = b"soak-webhook-key-0123456789abcdef"
UNWELCOME = "unwelcome"
"""The Python hook refuses a prompt that has this word."""
LANES = 32
"""How many stories run at once."""
_ON_BEDROCK = {"bedrock": "claude-sonnet-4-5", "converse": "amazon.nova-pro-v1:0"}
_SHORT = dict.fromkeys(("first_token", "idle", "unstreamed", "response"), plan.SHORT_TIMEOUT)


@dataclass(slots=True)
class Places:
    state: str
    refusing_port: int
    providers: str
    # Only a fleet has these.
    over_tls: str | None = None
    history: str | None = None
    webhook: str | None = None
    ca_file: str | None = None


def config(places: Places, workers: int, edition: int) -> str:
    """JSON, which is YAML too. Editions differ, so that a reload has something to change."""
    keyed = {"base_url": places.providers, "api_key": "none"}
    cloud = {"base_url": places.providers, "preset": "bedrock", "region": "us-east-1"}
    # Every route has one of these two. With all on TLS, handshakes would take most of the time.
    tls = {"base_url": places.over_tls, "ca_file": places.ca_file} if places.over_tls else {}
    refuser = f"http://127.0.0.1:{places.refusing_port}"
    # A slot that is never given back would soon refuse a request, which the checker would report.
    limits = {"concurrent": 8 * LANES} | ({} if places.history else {"tokens_per_minute": 10**9})
    # In a fleet, so that a replica without Redis has to go by its share of it.
    ample = {"budget": {"usd": 10**6, "per": "month"}} if places.history else {}
    settings = {
        "listen": "127.0.0.1:0",
        "workers": workers,
        "state": places.state,
        "history": {"store": places.history},
        "hooks": _hooks(places.webhook) if places.webhook else [],
        "admin": {"token": ADMIN_TOKEN},
        "clients": {name: {"key": key, "limits": limits, **ample} for name, key in KEYS.items()},
        "providers": {
            **{api: {**keyed, "api": api} for api in plan.APIS},
            "responses": {**keyed, "api": "responses", **tls},
            "bedrock": cloud | tls,
            "converse": cloud | keyed,
            "refuser": {"api": "chat", "base_url": refuser, "api_key": "none"},
        },
        "routes": [
            _route(style, racy, primary)
            for racy, styles in ((False, [*plan.STYLES, "paid"]), (True, plan.RACY_STYLES))
            for style in styles
            for primary in plan.TARGETS
        ],
        "sticky": {"threshold": 1 + edition % 2},
        "retry": {"backoff": 0.004 + 0.002 * (edition % 2)},
        "breaker": {"failures": 5 + edition % 3, "cooldown": 0.5},
        "timeouts": {"connect": 60, "drain": plan.DRAIN},
        "heartbeat": 0.15,
        "limits": {"buffered": "32MiB"},
        "sessions": {"max": 8 * LANES},  # Few, so that the table is soon full and memory level.
        "approvals": {
            "presets": ["shell"],
            "timeout": 1,
            "rules": [{"name": "never", "tool": "bash", "match": "forbidden", "action": "deny"}],
        },
    }
    return json.dumps(settings, indent=1)


def _hooks(webhook: str) -> list[dict[str, object]]:
    secret = f"whsec_{base64.b64encode(WEBHOOK_KEY).decode()}"
    return [
        {"python": "bench.soak.hooks:PythonHook", "events": ["request.finished"], "timeout": 60},
        {"webhook": webhook, "secret": secret, "events": ["approval.resolved"], "timeout": 60},
    ]


def _route(style: str, racy: bool, primary: str) -> dict[str, object]:
    providers, name = plan.targets_from(primary), plan.route_name(style, racy, primary)
    price = {"request": plan.PRICE} if style == "paid" else {"input": 1, "output": 2}
    targets: list[dict[str, object]] = []
    for at, provider in enumerate(["refuser", *providers] if style == "refused" else providers):
        targets.append({"provider": provider, "price": price})
        if at or provider in _ON_BEDROCK:
            targets[-1]["model"] = _ON_BEDROCK.get(provider, "renamed")
        if racy:
            targets[-1]["timeouts"] = _SHORT
        if style == "continued":
            targets[-1]["continuation"] = "prefill" if at % 2 else "prompt"
    return {
        "model": name,
        "delivery": "whole" if style == "whole" else "live",
        "hedge_after": 0.05 if style == "hedged" else None,
        "targets": targets,
    }
