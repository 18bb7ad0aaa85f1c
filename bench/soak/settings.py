"""The config that the proxy is soaked with."""

import json

from bench.soak import plan

ADMIN_TOKEN = "soak-admin-token-0123456789"
KEYS = {"main": "soak-main-key-0123456789", "solo": "soak-solo-key-0123456789"}
LANES = 64
"""How many stories run at once."""
_ON_BEDROCK = {"bedrock": "claude-sonnet-4-5", "converse": "amazon.nova-pro-v1:0"}
_SHORT = dict.fromkeys(("first_token", "idle", "unstreamed", "response"), plan.SHORT_TIMEOUT)


def config(provider: str, refuser: str, state: str, workers: int, edition: int) -> str:
    """JSON, which is YAML too. Editions differ, so that a reload has something to change."""
    keyed = {"base_url": provider, "api_key": "none"}
    cloud = {"preset": "bedrock", "region": "us-east-1", "base_url": provider}
    # A slot that is never given back would soon refuse a request, which the checker would report.
    limits = {"concurrent": 4 * LANES, "tokens_per_minute": 10**9}
    settings = {
        "listen": "127.0.0.1:0",
        "workers": workers,
        "state": state,
        "admin": {"token": ADMIN_TOKEN},
        "clients": {name: {"key": key, "limits": limits} for name, key in KEYS.items()},
        "providers": {
            **{api: {**keyed, "api": api} for api in plan.APIS},
            "bedrock": cloud,
            "converse": cloud | keyed,
            "refuser": {**keyed, "api": "chat", "base_url": refuser},
        },
        "routes": [
            _route(style, racy, primary)
            for racy, styles in ((False, plan.STYLES), (True, plan.RACY_STYLES))
            for style in styles
            for primary in plan.TARGETS
        ],
        "sticky": {"threshold": 1 + edition % 2},
        "retry": {"backoff": 0.004 + 0.002 * (edition % 2)},
        "breaker": {"failures": 5 + edition % 3, "cooldown": 0.5},
        "timeouts": {"connect": 60},
        "heartbeat": 0.15,
        "limits": {"buffered": "32MiB"},
        "sessions": {"max": 4 * LANES},  # Few, so that the table is soon full and memory level.
        "approvals": {
            "presets": ["shell"],
            "timeout": 1,
            "rules": [{"name": "never", "tool": "bash", "match": "forbidden", "action": "deny"}],
        },
    }
    return json.dumps(settings, indent=1)


def _route(style: str, racy: bool, primary: str) -> dict[str, object]:
    providers, name = plan.targets_from(primary), plan.route_name(style, racy, primary)
    targets: list[dict[str, object]] = []
    for at, provider in enumerate(["refuser", *providers] if style == "refused" else providers):
        targets.append({"provider": provider, "price": {"input": 1, "output": 2}})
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
