"""OpenAI Responses."""

from functools import partial

from proxy.dialects import history, openai
from proxy.dialects.base import Dialect
from proxy.dialects.responses.calls import ResponsesCalls
from proxy.dialects.responses.decode import ResponsesDecoder, decode_answer
from proxy.dialects.responses.encode import ResponsesEncoder
from proxy.dialects.responses.mend import ResponsesMender, drop_doubled_calls
from proxy.dialects.responses.results import RESULTS

DIALECT = Dialect(
    mender=lambda _: ResponsesMender(),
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
