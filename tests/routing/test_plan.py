"""The order in which a request tries its route's targets."""

from dataclasses import dataclass

import pytest

from proxy.config import parse_config
from proxy.core.failure import ProxyError
from proxy.formats import endpoints, requests
from proxy.routing.plan import plan


@dataclass
class Eligible:
    barred: str = ""
    """The targets that plainly cannot take the request."""
    unfit: str = ""
    """Those that turn out not to."""

    def may_take(self, target):
        return target.name not in self.barred

    def takes(self, target):
        return target.name not in self.unfit

    def no_target(self):
        return ProxyError(400, "no_target", "")


def planned(pin=None, broke=None, path="messages", settings=None, **eligible):
    targets = [{"provider": name, **(settings or {}).get(name, {})} for name in "abc"]
    providers = {name: {"base_url": "127.0.0.1:1"} for name in "abc"}
    config = parse_config({"providers": providers, "routes": [{"model": "m", "targets": targets}]})
    route = config.resolve("m")
    endpoint = next(each for each in endpoints() if each.path == path)
    request = requests.parse(endpoint, b'{"model": "m"}')
    got = plan(route, request, Eligible(**eligible), "s", pin, broke)
    return "".join(each.name for each in got.targets), got.first_choice.name, got.routing


RESERVE = {"b": {"only_for": ["context"]}}


@pytest.mark.parametrize(
    ("given", "order", "first", "routing"),
    [
        ({}, "abc", "a", "primary"),
        ({"barred": "b"}, "ac", "a", "primary"),
        ({"unfit": "b"}, "abc", "a", "primary"),
        ({"barred": "a"}, "bc", "b", "diverted"),
        ({"unfit": "ab"}, "c", "c", "diverted"),
        ({"pin": "b"}, "bca", "b", "pinned"),
        ({"pin": "c"}, "cba", "c", "pinned"),
        ({"pin": "gone"}, "abc", "a", "primary"),
        ({"pin": "b", "barred": "b"}, "ac", "a", "primary"),
        ({"pin": "b", "unfit": "b"}, "abc", "a", "primary"),
        ({"pin": "c", "barred": "a"}, "cb", "c", "pinned"),
        ({"broke": "a"}, "bca", "a", "primary"),
        ({"broke": "c"}, "abc", "a", "primary"),
        ({"broke": "b", "pin": "b"}, "cab", "b", "pinned"),
        ({"settings": RESERVE, "barred": "a"}, "cb", "c", "diverted"),
        ({"settings": RESERVE, "pin": "b"}, "abc", "a", "primary"),
        ({"path": "embeddings", "pin": "b"}, "abc", "a", "primary"),
        ({"path": "embeddings", "settings": {"b": {"model": "other"}}}, "ac", "a", "primary"),
    ],
)
def test_the_order(given, order, first, routing):
    assert planned(**given) == (order, first, routing)


@pytest.mark.parametrize(
    "given", [{"barred": "abc"}, {"unfit": "abc"}, {"settings": RESERVE, "unfit": "ac"}]
)
def test_no_target(given):
    with pytest.raises(ProxyError) as raised:
        planned(**given)
    assert raised.value.code == "no_target"
