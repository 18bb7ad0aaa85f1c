"""Bedrock's Converse, which only providers speak."""

from proxy.core.request import PROBE_TEXT, PROBE_TOKENS, Endpoint
from proxy.formats.converse.decode_response import ConverseDecoder, decode_answer
from proxy.formats.converse.encode_request import encode
from proxy.formats.format import Format

_PROBE = {
    "messages": [{"role": "user", "content": [{"text": PROBE_TEXT}]}],
    "inferenceConfig": {"maxTokens": PROBE_TOKENS},
}

FORMAT = Format(
    name="converse",
    endpoint=Endpoint(
        "model/{model}/converse",
        "converse",
        generates=True,
        probes=(_PROBE,),
        stream_path="model/{model}/converse-stream",
    ),
    version="",
    encode_request=encode,
    output_limits=("inferenceConfig.maxTokens",),
    settings_field="inferenceConfig",
    decode_response=lambda _, with_state: ConverseDecoder(),
    decode_answer=lambda body, with_state: decode_answer(body),
)
