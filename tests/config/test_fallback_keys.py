import json

import pytest

from proxy.config import warnings
from tests.support.process import backstay

CHAT, BOTH = {"provider": "chat"}, {"provider": "both"}


@pytest.mark.parametrize(
    ("route", "message"),
    [
        ({"fallback_on": ["filterd"]}, "fallback_on[0]: no such kind of failure; did you mean fil"),
        ({"targets": [CHAT | {"only_for": "context"}]}, "targets[0].only_for: no failure comes"),
        (
            {"targets": [{"pool": [CHAT, BOTH | {"only_for": "context"}]}]},
            "targets[0].pool[1].only_for: no failure comes",
        ),
        ({"targets": [CHAT, BOTH | {"only_for": []}]}, "targets[1].only_for: is empty"),
        ({"targets": [CHAT, BOTH | {"only_for": ["long"]}]}, "targets[1].only_for[0]: no such"),
        (
            {"targets": [CHAT, BOTH | {"only_for": "context", "pin": True}]},
            "targets[1].pin: a pinned session would start here",
        ),
    ],
)
def test_a_senseless_use_is_refused(routed, refusal, route, message):
    assert refusal(routed, route).startswith(f"routes[0].{message}")


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ({"fallback_on": "filtered"}, "no second target"),
        ({"fallback_on": ["filtered", "server"], "targets": [CHAT, BOTH]}, ": server failures go"),
        ({"hedge_after": 1, "targets": [CHAT, BOTH | {"only_for": "timeout"}]}, "never a hedge"),
        ({"targets": [CHAT | {"pin": False}, BOTH]}, "nothing on the primary"),
    ],
)
def test_a_use_with_no_effect_is_warned_of(routed, route, words):
    (said,) = (line for line in warnings(routed(route)) if line.startswith("route"))
    assert words in said


async def test_check_shows_which_targets_are_special(tmp_path):
    special = [{"provider": "big", "only_for": ["context"]}, {"provider": "local", "pin": False}]
    config = {
        "providers": {
            name: {"base_url": "http://127.0.0.1:9"} for name in ("chat", "big", "local")
        },
        "routes": [{"model": "*", "fallback_on": ["filtered"], "targets": [CHAT, *special]}],
    }
    (tmp_path / "backstay.yaml").write_text(json.dumps(config))
    assert (await backstay("check", folder=tmp_path)).out.splitlines() == [
        "route *: chat -> big (only for context) -> local (never pinned)",
        "The config is valid.",
    ]


def test_a_skip_with_no_effect_is_warned_of(routed):
    approvals = {"presets": ["shell"], "skip": ["unreadable"]}
    config = routed({}, approvals=approvals, admin={"token": "the-admin-token"})
    assert any("unreadable cannot be skipped" in line for line in warnings(config))
