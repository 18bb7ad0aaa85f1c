"""OpenAI Responses."""

from functools import partial

from proxy.formats import history, openai
from proxy.formats.base import Dialect
from proxy.formats.responses.calls import ResponsesCalls
from proxy.formats.responses.client import ResponsesEncoder
from proxy.formats.responses.decode_response import ResponsesDecoder, decode_answer
from proxy.formats.responses.normalize import ResponsesNormalizer, drop_doubled_calls
from proxy.formats.responses.results import RESULTS

DIALECT = Dialect(
    normalizer=lambda _: ResponsesNormalizer(),
    drop_doubled_calls=drop_doubled_calls,
    decoder=lambda _: ResponsesDecoder(),
    encoder=ResponsesEncoder,
    decode_answer=decode_answer,
    end_marker=b"",  # The terminal event is both the finish and the end.
    conversation=partial(history.conversation, history="input", system="instructions"),
    output_limits=("max_output_tokens",),
    error_body=openai.error_body,
    is_error_body=openai.is_error_body,
    final_status=400,
    results=RESULTS,
    calls=ResponsesCalls,
)
