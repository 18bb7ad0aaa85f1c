"""OpenAI Responses."""

from functools import partial

from proxy.core.request import PROBE_TEXT, PROBE_TOKENS, Endpoint
from proxy.formats import history, openai, sse
from proxy.formats.follow_up import FollowUpParts
from proxy.formats.format import Format, StoredResponses
from proxy.formats.responses import decode_request, encode_request, items, state
from proxy.formats.responses.calls import ResponsesCalls, response_in
from proxy.formats.responses.client import ResponsesEncoder
from proxy.formats.responses.continuation import ResponsesExtender
from proxy.formats.responses.decode_response import ResponsesDecoder, decode_answer, usage_in
from proxy.formats.responses.encode_response import ResponsesResponseEncoder
from proxy.formats.responses.follow_up import ResponsesDraft, ResponsesJoiner
from proxy.formats.responses.normalize import ResponsesNormalizer, drop_doubled_calls
from proxy.formats.responses.results import RESULTS, stand_ins, with_results
from proxy.formats.responses.steps import steps_in

_PROBE = {"input": PROBE_TEXT, "max_output_tokens": PROBE_TOKENS, "stream": True}

FORMAT = Format(
    name="responses",
    endpoint=Endpoint("responses", "responses", generates=True, probes=(_PROBE,)),
    other_endpoints=(
        Endpoint("responses/compact", "responses", answer_field="output"),
        Endpoint(
            "responses/input_tokens", "responses", answer_field="input_tokens", counts_tokens=True
        ),
    ),
    beta_header=openai.BETA_HEADER,
    error_body=openai.error_body,
    is_error_body=openai.is_error_body,
    decode_request=decode_request.decode,
    encode_request=encode_request.encode,
    conversation=partial(history.conversation, history="input", system="instructions"),
    results=RESULTS,
    steps_in=steps_in,
    output_limits=("max_output_tokens",),
    effort_field="reasoning.effort",
    output_field="text.format",
    token_count=lambda tokens: {"input_tokens": tokens, "object": "response.input_tokens"},
    unmarked=state.unmarked,
    stateless=state.stateless,
    unsuited=state.unsuited,
    stored_fields=state.STORED_FIELDS,
    stored_input=state.stored_input,
    stored_responses=StoredResponses(
        previous="previous_response_id",
        conversation=state.conversation_id,
        is_stored=state.is_stored,
        response_in=response_in,
        with_response=state.with_response,
        stand_ins=stand_ins,
        with_results=with_results,
        items_in=items.items_in,
        with_items=items.with_items,
        reference=items.reference,
        finished_item=items.finished_item,
        output_of=items.output_of,
    ),
    decode_response=lambda _, with_state: ResponsesDecoder(with_state),
    decode_answer=decode_answer,
    usage_in=usage_in,
    encode_response=ResponsesResponseEncoder,
    event=sse.named,
    encoder=ResponsesEncoder,
    normalizer=lambda _: ResponsesNormalizer(),
    drop_doubled_calls=drop_doubled_calls,
    calls=ResponsesCalls,
    extender=ResponsesExtender,
    follow_ups=FollowUpParts(ResponsesDraft, ResponsesJoiner),
)
