"""Anthropic Messages."""

from functools import partial

from proxy.core.request import PROBE_TEXT, PROBE_TOKENS, Endpoint
from proxy.formats import history, sse
from proxy.formats.follow_up import FollowUpParts
from proxy.formats.format import Format
from proxy.formats.messages import decode_request, encode_request, state
from proxy.formats.messages.calls import MessagesCalls
from proxy.formats.messages.client import MessagesEncoder, error_body, is_error_body
from proxy.formats.messages.continuation import MessagesExtender
from proxy.formats.messages.decode_response import MessagesDecoder, decode_answer
from proxy.formats.messages.encode_response import MessagesResponseEncoder
from proxy.formats.messages.follow_up import MessagesDraft, MessagesJoiner
from proxy.formats.messages.normalize import MessagesNormalizer, drop_doubled_calls
from proxy.formats.messages.results import RESULTS
from proxy.formats.messages.steps import steps_in
from proxy.formats.messages.usage import usage_in

_HELLO = {"messages": [{"role": "user", "content": PROBE_TEXT}], "stream": True}
_PROBE = {**_HELLO, "max_tokens": PROBE_TOKENS}

FORMAT = Format(
    name="messages",
    endpoint=Endpoint("messages", "messages", generates=True, probes=(_PROBE,)),
    other_endpoints=(
        Endpoint(
            "messages/count_tokens", "messages", answer_field="input_tokens", counts_tokens=True
        ),
    ),
    auth_header="x-api-key",
    version_headers={"anthropic-version": "2023-06-01"},
    beta_header="anthropic-beta",
    forwarded_query={"beta": "true"},
    listing_query={"limit": "1000"},
    sdk_adds_version=True,
    error_body=error_body,
    is_error_body=is_error_body,
    final_status=403,
    decode_request=decode_request.decode,
    encode_request=encode_request.encode,
    conversation=partial(history.conversation, history="messages", system="system"),
    results=RESULTS,
    steps_in=steps_in,
    output_limits=("max_tokens",),
    effort_field="output_config.effort",
    output_field="output_config.format",
    has_own_shape=state.has_own_shape,
    without_thinking=state.without_thinking,
    relabelled=state.relabelled,
    unmarked=state.unmarked,
    stateless=state.stateless,
    stored_fields=state.STORED_FIELDS,
    stored_input=state.stored_input,
    decode_response=lambda _, with_state: MessagesDecoder(with_state),
    decode_answer=decode_answer,
    usage_in=usage_in,
    encode_response=MessagesResponseEncoder,
    event=sse.named,
    end_marker=sse.named({"type": "message_stop"}),
    encoder=MessagesEncoder,
    normalizer=lambda _: MessagesNormalizer(),
    drop_doubled_calls=drop_doubled_calls,
    calls=MessagesCalls,
    extender=MessagesExtender,
    follow_ups=FollowUpParts(MessagesDraft, MessagesJoiner),
)
