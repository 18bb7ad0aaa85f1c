"""OpenAI Chat Completions."""

from functools import partial

from proxy.formats import history, openai
from proxy.formats.base import Dialect
from proxy.formats.chat.calls import ChatCalls
from proxy.formats.chat.client import ChatEncoder
from proxy.formats.chat.decode_response import ChatDecoder, decode_answer
from proxy.formats.chat.normalize import ChatNormalizer, drop_doubled_calls
from proxy.formats.chat.results import RESULTS

DIALECT = Dialect(
    normalizer=ChatNormalizer,
    drop_doubled_calls=drop_doubled_calls,
    decoder=ChatDecoder.for_request,
    encoder=ChatEncoder,
    decode_answer=decode_answer,
    end_marker=b"data: [DONE]\n\n",
    conversation=partial(history.conversation, history="messages"),
    output_limits=("max_completion_tokens", "max_tokens"),
    error_body=openai.error_body,
    is_error_body=openai.is_error_body,
    final_status=400,
    results=RESULTS,
    calls=ChatCalls,
)
