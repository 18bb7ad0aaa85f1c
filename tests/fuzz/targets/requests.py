"""A client's body: taken exactly when Python's own JSON reader takes it, and renamed unharmed."""

from codecs import BOM_UTF8

from proxy import formats
from proxy.config import Target
from proxy.core.failure import ProxyError
from proxy.core.session import OpenCall
from proxy.formats import requests
from proxy.sessions import identity, repair
from proxy.translation.passing import for_target
from tests.fuzz import samples
from tests.fuzz.apis import CLIENTS, GEMINI
from tests.fuzz.inputs import choose, seed, strictly
from tests.fuzz.variants import parse

SOURCES = ["formats/requests.py", "formats/history.py", "formats/*/results.py", "formats/gemini"]
_RENAMED = Target(provider="p", model='an "other" é')
_CUT = ("c1", "c2", "weather#1")
_CAPPED = Target(provider="p", max_output_tokens=3000, params={"temperature": None})


def seeds():
    for api in CLIENTS:
        yield from (seed(CLIENTS, api, each) for each in samples.requests(api))
        yield seed(CLIENTS, api, r'{"model":"a", "\ud83d":[1e9], "mod\u0065l":"m", "\\ud83d":0}')
        for depth in (requests.MAX_DEPTH - 1, requests.MAX_DEPTH):
            yield seed(CLIENTS, api, '{"model":"m","x":' + "[" * depth + '"]"' + "]" * depth + "}")


def check(data):
    api, body = choose(data, CLIENTS)
    expected = _expected(api, body.removeprefix(BOM_UTF8))
    try:
        request = parse(api, body)
        requests.check_depth(body)
    except ProxyError as error:
        assert (expected, error.status) == (None, 400), error.message
        error.message.encode()
        return
    assert expected is not None, "a bad body was taken"
    renamed = for_target(request, _RENAMED)
    assert renamed.model == _RENAMED.model
    if api is GEMINI:
        assert strictly(renamed.body) == expected
    else:
        assert (request.model, request.stream) == (expected["model"], bool(expected.get("stream")))
        assert strictly(renamed.body) == expected | {"model": _RENAMED.model}
    limits = formats.FORMATS[api.name].output_limits
    changed = {"temperature", "thinking", *(each.partition(".")[0] for each in limits)}
    capped = strictly(for_target(request, _CAPPED).body)
    assert _without(capped, changed) == _without(expected, changed)

    assert identity.inferred_session(request, None, "caller").id.isascii()
    repaired = repair.reconcile(request, [OpenCall(each, 0, cut=True) for each in _CUT])
    assert _without(strictly(repaired.request.body), {api.history}) == _without(
        expected, {api.history}
    )


def _expected(api, body):
    try:
        value = strictly(body)
        fit = isinstance(value, dict) and _depth(value) <= requests.MAX_DEPTH
    except (ValueError, RecursionError):
        return None
    names = {*value, "model", "stream"} if fit else ()
    fit = fit and len({it.casefold() for it in names}) == len(names)
    if fit and api is GEMINI:
        return value
    if not (fit and isinstance(value.get("stream"), bool | None)):
        return None
    model = value.get("model")
    named = isinstance(model, str) and 0 < len(model) <= 2048 and model.isprintable()
    return value if named else None


def _depth(value):
    depth, level = 0, [value]
    while level := [it for it in level if isinstance(it, dict | list)]:
        depth += 1
        level = [each for it in level for each in (it.values() if isinstance(it, dict) else it)]
    return depth


def _without(body, names):
    return {name: value for name, value in body.items() if name not in names}
