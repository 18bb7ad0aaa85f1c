"""The demo's config."""

from collections.abc import Mapping
from typing import Any

# A simulated answer has a few words, so these are far above real prices.
_DEAR, _CHEAP = {"input": 300, "output": 1500}, {"input": 100, "output": 400}
_FREE = {"input": 0, "output": 0}

METRICS_TOKEN = "demo-metrics"  # config/prometheus.yml sends it.
BUDGETS = {
    "platform": {"usd": 5000, "per": "day"},
    "support": {"usd": 50, "per": "day"},
    "nightly": {"usd": 5, "per": "day"},
}
"""By client. The last is soon spent."""


def brief(urls: Mapping[str, str], token: str) -> dict[str, Any]:
    """All that the story needs."""
    return {
        "providers": {name: {"base_url": url} for name, url in urls.items()},
        "routes": [{"model": "demo", "targets": [{"provider": name} for name in urls]}],
        "retry": {"attempts": 1},  # A retry would hide a primary that fails only by turns.
        "state": "memory",
        "admin": {"token": token},
        "approvals": {"presets": ["shell"]},
        "allow_anonymous": True,  # There is no key here for a stranger to spend.
    }


def lasting(urls: Mapping[str, str], token: str, console_token: str) -> dict[str, Any]:
    """With more routes, and clients with budgets, so that every view has something in it."""
    coding = [
        {"provider": "primary", "model": "large", "price": _DEAR},
        {"provider": "fallback", "model": "large", "price": _DEAR},
        {"provider": "local", "model": "open-weights", "price": _FREE},
    ]
    chat = [
        {"provider": "primary", "model": "small", "price": _CHEAP},
        {"provider": "local", "model": "open-weights", "price": _FREE},
    ]
    return brief(urls, token) | {
        "routes": [
            {"name": "coding", "model": "demo", "targets": coding},
            {"name": "chat", "model": "demo-chat", "targets": chat},
        ],
        "clients": {name: {"key": key_of(name), "budget": it} for name, it in BUDGETS.items()},
        "admin": {
            "token": token,
            "tokens": {"demo": {"token": console_token, "role": "admin"}},
            "metrics_token": METRICS_TOKEN,
        },
        "approvals": {"presets": ["shell"], "timeout": "2m"},
        "sticky": {"ttl": "5m"},
        "sessions": {"max": 5000},
        "allow_anonymous": False,
    }


def key_of(client: str) -> str:
    return f"demo-{client}"
