"""A provider's unstreamed reply, read as an error and as an answer, translated or not."""

from proxy.core.failure import ProviderError, ProxyError
from proxy.core.stream import Frame
from proxy.formats import FORMATS, error_body, errors, json
from proxy.formats.base import MalformedError
from proxy.formats.replies import read_reply, read_whole
from proxy.routing.failures import classify
from tests.fuzz import meaning, samples
from tests.fuzz.inputs import choose, seed, strictly
from tests.fuzz.variants import PAIRS, plain_variant

SOURCES = ["formats", "routing/failures.py"]


def seeds():
    for pair in PAIRS:
        yield from (seed(PAIRS, pair, each) for each in samples.answers(pair[1]))


def check(data):
    (client, provider), data = choose(data, PAIRS)
    request, variant = plain_variant(client, provider, stream=False)
    _check_error(request, errors.from_http(429, data))
    try:
        body, events = variant.whole(data)
    except MalformedError:
        return
    if failed := [each for each in events if isinstance(each, ProviderError)]:
        _check_error(request, failed[0])
        return

    _, said = read_reply(variant.request.endpoint, data, False)  # Less any doubled call.
    assert meaning.letters(events) == meaning.letters(said), "text was lost or invented"
    if client is not provider:
        strictly(body)

    editor, frame = FORMATS[request.endpoint.api].calls(), Frame(body, [], json.loads(body))
    if calls := editor.scan(frame.payload):
        edited = editor.rewrite(frame, calls, dict.fromkeys(calls, "Denied."))[-1]
        try:
            events = read_whole(request.endpoint, json.dumps(edited.payload))
        except MalformedError:
            return
    assert not meaning.calls(events), "a denied call reached the client"


def _check_error(request, error):
    failure = classify(error, configured_model=False, forward_auth=False)
    failure.message.encode()
    told = ProxyError(502, failure.code, failure.message, body=failure.body)
    assert "error" in json.loads(error_body(request.endpoint.api, told))
