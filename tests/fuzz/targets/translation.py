"""A request for a target of another format: skipped with a reason, or valid and repeatable."""

from itertools import product

from proxy.core.failure import Failure, FailureKind, ProxyError
from tests.fuzz import samples
from tests.fuzz.inputs import choose, seed, strictly
from tests.fuzz.legs import TARGETS, crossing_for, parse
from tests.support.formats import FORMATS

SOURCES = ["translation"]
_VARIANTS = list(product(FORMATS, TARGETS))
_ABOUT_STATE = Failure(FailureKind.REQUEST, "Invalid signature.")


def seeds():
    for variant in _VARIANTS:
        yield from (seed(_VARIANTS, variant, each) for each in samples.requests(variant[0]))


def check(data):
    (api, name), body = choose(data, _VARIANTS)
    try:
        request = parse(api, body)
    except ProxyError:
        return
    crossing, again, target = crossing_for(request), crossing_for(request), TARGETS[name]
    if not (crossing.may_take(target) and crossing.takes(target)):
        assert f"Skipped '{name}': ".encode() in crossing.no_target().message.encode()
        return

    sent = crossing.leg(target).request
    assert strictly(sent.body)["model"] == request.model
    assert crossing.dropped(target).isascii()
    assert again.takes(target)
    assert again.leg(target).request.body == sent.body, "a prompt cache would miss"

    crossing.mend(target, _ABOUT_STATE)
    assert strictly(crossing.leg(target).request.body)["model"] == request.model
