"""OpenAI Chat Completions."""

from functools import partial

from proxy.dialects import history, openai
from proxy.dialects.base import Dialect
from proxy.dialects.chat.calls import ChatCalls
from proxy.dialects.chat.decode import ChatDecoder, decode_answer
from proxy.dialects.chat.encode import ChatEncoder
from proxy.dialects.chat.mend import ChatMender, drop_doubled_calls
from proxy.dialects.chat.results import RESULTS

DIALECT = Dialect(
    mender=ChatMender,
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
