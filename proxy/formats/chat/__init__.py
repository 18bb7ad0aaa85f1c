"""OpenAI Chat Completions."""

from functools import partial

from proxy.core.request import PROBE_TEXT, PROBE_TOKENS, Endpoint
from proxy.formats import history, openai, sse
from proxy.formats.chat import decode_request, encode_request, state, usage
from proxy.formats.chat.calls import ChatCalls
from proxy.formats.chat.client import ChatEncoder
from proxy.formats.chat.continuation import END_MARKER, ChatExtender
from proxy.formats.chat.decode_response import decode_answer, decoder
from proxy.formats.chat.encode_response import ChatResponseEncoder
from proxy.formats.chat.extras import EXTRAS
from proxy.formats.chat.follow_up import ChatDraft, ChatJoiner
from proxy.formats.chat.normalize import ChatNormalizer, drop_doubled_calls
from proxy.formats.chat.results import RESULTS
from proxy.formats.chat.steps import steps_in
from proxy.formats.follow_up import FollowUpParts
from proxy.formats.format import Format, UsageOption

_HELLO = {"messages": [{"role": "user", "content": PROBE_TEXT}], "stream": True}
_PROBES = tuple({**_HELLO, name: PROBE_TOKENS} for name in ("max_tokens", "max_completion_tokens"))

FORMAT = Format(
    name="chat",
    endpoint=Endpoint("chat/completions", "chat", generates=True, probes=_PROBES),
    other_endpoints=(
        Endpoint(
            "embeddings", "chat", answer_field="data", embeds=True, probes=({"input": PROBE_TEXT},)
        ),
        *EXTRAS,
    ),
    beta_header=openai.BETA_HEADER,
    error_body=openai.error_body,
    is_error_body=openai.is_error_body,
    decode_request=decode_request.decode,
    encode_request=encode_request.encode,
    conversation=partial(history.conversation, history="messages"),
    results=RESULTS,
    steps_in=steps_in,
    output_limits=("max_completion_tokens", "max_tokens"),
    effort_field="reasoning_effort",
    output_field="response_format",
    thinks_in_silence=state.thinks_in_silence,
    usage_option=UsageOption(usage.STREAM_OPTIONS, usage.ask_for_usage, usage.is_usage_report),
    unmarked=state.unmarked,
    stateless=state.stateless,
    unsuited=state.unsuited,
    stored_input=state.stored_input,
    decode_response=decoder,
    decode_answer=decode_answer,
    usage_in=usage.usage_in,
    encode_response=ChatResponseEncoder,
    event=sse.unnamed,
    end_marker=END_MARKER,
    encoder=ChatEncoder,
    normalizer=ChatNormalizer,
    drop_doubled_calls=drop_doubled_calls,
    calls=ChatCalls,
    extender=ChatExtender,
    follow_ups=FollowUpParts(ChatDraft, ChatJoiner),
)
