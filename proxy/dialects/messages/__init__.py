"""Anthropic Messages."""

from functools import partial

from proxy.dialects import history, sse
from proxy.dialects.base import Dialect
from proxy.dialects.messages.calls import MessagesCalls
from proxy.dialects.messages.decode import MessagesDecoder, decode_answer
from proxy.dialects.messages.encode import MessagesEncoder, error_body, is_error_body
from proxy.dialects.messages.mend import MessagesMender, drop_doubled_calls
from proxy.dialects.messages.results import RESULTS

DIALECT = Dialect(
    mender=lambda _: MessagesMender(),
    drop_doubled_calls=drop_doubled_calls,
    decoder=lambda _: MessagesDecoder(),
    encoder=MessagesEncoder,
    decode_answer=decode_answer,
    end_marker=sse.named({"type": "message_stop"}),
    conversation=partial(history.conversation, history="messages", system="system"),
    output_limits=("max_tokens",),
    error_body=error_body,
    is_error_body=is_error_body,
    final_status=403,
    results=RESULTS,
    calls=MessagesCalls,
)
