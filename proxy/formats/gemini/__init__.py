"""Google's generateContent."""

from proxy.core.request import PROBE_TEXT, PROBE_TOKENS, Endpoint
from proxy.formats import sse
from proxy.formats.follow_up import FollowUpParts
from proxy.formats.format import Format
from proxy.formats.gemini import client, decode_request, encode_request, history, listing, state
from proxy.formats.gemini.calls import GeminiCalls
from proxy.formats.gemini.continuation import GeminiExtender
from proxy.formats.gemini.decode_response import decode_answer, decoder, usage_in
from proxy.formats.gemini.encode_response import GeminiResponseEncoder
from proxy.formats.gemini.follow_up import GeminiDraft, GeminiJoiner
from proxy.formats.gemini.parts import camel, spellings
from proxy.formats.gemini.steps import steps_in

_PROBE = {
    "contents": [{"role": "user", "parts": [{"text": PROBE_TEXT}]}],
    "generationConfig": {"maxOutputTokens": PROBE_TOKENS},
}

FORMAT = Format(
    name="gemini",
    endpoint=Endpoint(
        "models/{model}:generateContent",
        "gemini",
        generates=True,
        probes=(_PROBE,),
        stream_path="models/{model}:streamGenerateContent?alt=sse",
    ),
    other_endpoints=(
        Endpoint(
            "models/{model}:countTokens", "gemini", answer_field="totalTokens", counts_tokens=True
        ),
    ),
    auth_header="x-goog-api-key",
    auth_parameter="key",
    listing_query={"pageSize": "1000"},
    listing_field="models",
    model_listing=listing.listing,
    model_entry=listing.entry,
    version="/v1beta",
    sdk_adds_version=True,
    error_body=client.error_body,
    is_error_body=client.is_error_body,
    decode_request=decode_request.decode,
    encode_request=encode_request.encode,
    conversation=history.conversation,
    results=history.RESULTS,
    steps_in=steps_in,
    output_limits=spellings("generationConfig", "maxOutputTokens"),
    choices_fields=spellings("generationConfig", "candidateCount"),
    has_own_shape=state.has_own_shape,
    settings_field="generationConfig",
    spelling=camel,
    is_added_to=state.is_added_to,
    thinks_in_silence=state.thinks_in_silence,
    token_count=lambda tokens: {"totalTokens": tokens},
    unmarked=state.unmarked,
    stateless=state.stateless,
    unsuited=state.unsuited,
    stored_fields=("cachedContent", "cached_content"),
    stored_input=state.stored_input,
    decode_response=decoder,
    decode_answer=decode_answer,
    usage_in=usage_in,
    encode_response=GeminiResponseEncoder,
    event=sse.unnamed,
    encoder=client.GeminiEncoder,
    keep_alive=b"\n",  # Google's SDKs take a comment for broken JSON.
    calls=GeminiCalls,
    extender=GeminiExtender,
    follow_ups=FollowUpParts(GeminiDraft, GeminiJoiner),
)
