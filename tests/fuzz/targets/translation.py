"""A request for a target of another format: skipped with a reason, or valid and repeatable."""

from itertools import product

from proxy.core.failure import Failure, FailureKind, ProxyError
from tests.fuzz import samples
from tests.fuzz.apis import CLIENTS
from tests.fuzz.inputs import choose, seed, strictly
from tests.fuzz.variants import TARGETS, parse, variants_for

SOURCES = ["translation", "formats/*/*code_request.py", "formats/gemini"]
_VARIANTS = list(product(CLIENTS, TARGETS))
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
    variants, again, target = variants_for(request), variants_for(request), TARGETS[name]
    if not (variants.may_take(target) and variants.takes(target)):
        assert f"Skipped '{name}': ".encode() in variants.no_target().message.encode()
        return

    sent = variants.variant(target).request
    _check_sent(sent, request)
    assert variants.dropped(target).isascii()
    assert again.takes(target)
    assert again.variant(target).request.body == sent.body, "a prompt cache would miss"

    variants.amend(target, _ABOUT_STATE)
    _check_sent(variants.variant(target).request, request)


def _check_sent(sent, request):
    body = strictly(sent.body)
    assert (sent.model if sent.endpoint.names_model else body["model"]) == request.model
