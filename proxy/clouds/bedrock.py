"""Bedrock: Claude through InvokeModel, and other models through Converse."""

import base64
import re
from urllib.parse import quote

from proxy.clouds.envelope import CLAUDE, FIRST_SHARED_VERSION, VERSION_HEADER, Envelope
from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import count
from proxy.providers import betas

_OWN_VERSION = "bedrock-2023-05-31"
_ONLY_OWN_VERSION = re.compile(r"claude-(3|\w+-4(?!-[7-9](?!\d)))")
_LEAST_COUNTED_LIMIT = 1024


class Bedrock(Envelope):
    BETAS = betas.BEDROCK

    def wrap(self, request: Request, headers: dict[str, str]) -> tuple[str, bytes]:
        endpoint, model = request.endpoint, quote(request.model, safe=":")
        if endpoint.api != CLAUDE:
            return endpoint.address(model, request.stream), request.body
        version = headers.get(VERSION_HEADER, "")
        if version < FIRST_SHARED_VERSION or _ONLY_OWN_VERSION.search(request.model):
            version = _OWN_VERSION
        fields = self._fields(request, version)
        fields.pop("model", None)
        fields.pop("stream", None)
        if wanted := self._betas(headers):
            own = json.field(fields, "anthropic_beta")
            own = own if isinstance(own, list) else []
            fields["anthropic_beta"] = json.raw(own + [it for it in wanted if it not in own])
        if not endpoint.counts_tokens:
            action = "invoke-with-response-stream" if request.stream else "invoke"
            return f"model/{model}/{action}", json.join_object(fields)

        budget = count(json.nested_field(fields, "thinking.budget_tokens"))
        fields.setdefault("max_tokens", json.raw(max(budget + 1, _LEAST_COUNTED_LIMIT)))
        inner = base64.b64encode(json.join_object(fields))
        return f"model/{model}/count-tokens", b'{"input":{"invokeModel":{"body":"%b"}}}' % inner

    def renamed_in_reply(self, request: Request) -> tuple[bytes, bytes] | None:
        return (b'"inputTokens"', b'"input_tokens"') if request.endpoint.counts_tokens else None
