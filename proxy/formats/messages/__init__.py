"""Anthropic Messages."""

from functools import partial

from proxy.formats import history, sse
from proxy.formats.base import Dialect
from proxy.formats.messages.calls import MessagesCalls
from proxy.formats.messages.client import MessagesEncoder, error_body, is_error_body
from proxy.formats.messages.decode_response import MessagesDecoder, decode_answer
from proxy.formats.messages.normalize import MessagesNormalizer, drop_doubled_calls
from proxy.formats.messages.results import RESULTS

DIALECT = Dialect(
    normalizer=lambda _: MessagesNormalizer(),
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
