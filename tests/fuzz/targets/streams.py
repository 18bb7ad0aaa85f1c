"""A provider's stream, from its bytes to the client's, in the same format or translated."""

from itertools import product

from proxy.core.failure import ProxyError
from proxy.core.stream import End
from proxy.formats import FORMATS
from proxy.formats.base import MalformedError
from proxy.formats.streams import StreamReader
from proxy.sessions.transcript import Transcript
from tests.fuzz import meaning, samples
from tests.fuzz.inputs import choose, chopped, seed
from tests.fuzz.variants import PAIRS, plain_variant

SOURCES = ["formats"]
_VARIANTS = list(product(PAIRS, (False, True)))
_LIMIT = 2**20


def seeds():
    for variant in _VARIANTS:
        (_, provider), _ = variant
        for each in (*samples.streams(provider), *samples.odd_streams(provider)):
            yield seed(_VARIANTS, variant, each)


def check(data):
    ((client, provider), trusted), data = choose(data, _VARIANTS)
    request, variant = plain_variant(client, provider, stream=True)

    def read(chunks):
        return _read(variant.reader(event_limit=_LIMIT, trust_end_marker=trusted), chunks)

    frames, fault = read([data])
    pieces, same_fault = read(chopped(data))
    assert (_events(pieces), same_fault) == (_events(frames), fault), "chunking changed it"
    assert (End() in _events(frames)) == (fault is None), "it must end, or fail, but not both"

    transcript = Transcript(keep_text=True)
    transcript.begun = True
    transcript.add(_events(frames))
    transcript.partial_text()
    transcript.tool_calls()

    # The client must take a whole answer for whole, and a broken one for broken.
    for heartbeat in (False, True):
        heard, heard_fault = _as_client(request, frames, fault, heartbeat=heartbeat)
        assert (heard_fault is None) == (fault is None), heard_fault
        # The reader that stands in for the client keeps back what follows a call that is cut off.
        if fault is None or not meaning.calls(_events(frames)):
            assert meaning.letters(heard) == meaning.letters(_events(frames))

    if fault is None:
        heard, _ = _as_client(request, _all_denied(request, frames), None, heartbeat=False)
        assert not meaning.calls(heard), "a denied call reached the client"


def _read(reader, chunks):
    frames = []
    for chunk in (*filter(None, chunks), b""):
        if not reader.over:
            frames += reader.feed(chunk)
    assert reader.over
    try:
        return frames, reader.error()
    except MalformedError as error:
        return frames, str(error)


def _events(frames):
    return [event for frame in frames for event in frame.events]


def _as_client(request, frames, fault, *, heartbeat):
    encoder = FORMATS[request.endpoint.api].encoder(request, "id")
    sent = [encoder.heartbeat() if heartbeat else b"", *map(encoder.forward, frames)]
    if fault is not None:
        sent.append(encoder.error(ProxyError(502, "broken", "It broke.", retryable=True)))
    reader = StreamReader(request, event_limit=8 * _LIMIT, trust_end_marker=False)
    heard, fault = _read(reader, [b"".join(sent)])
    return _events(heard), fault


def _all_denied(request, frames):
    editor, denials, edited = FORMATS[request.endpoint.api].calls(), {}, []
    for frame in frames:
        calls = editor.scan(frame.payload)
        denials |= dict.fromkeys(calls, "Denied.")
        edited += editor.rewrite(frame, calls, denials)
    return edited
