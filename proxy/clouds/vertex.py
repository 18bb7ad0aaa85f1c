"""Vertex AI: Claude through rawPredict, and Gemini under a project's path."""

from urllib.parse import quote

from proxy.clouds.envelope import (
    BETA_HEADER,
    CLAUDE,
    FIRST_SHARED_VERSION,
    VERSION_HEADER,
    Envelope,
)
from proxy.core.request import Request
from proxy.formats import FORMATS, json
from proxy.formats.base import members
from proxy.providers import betas

_OWN_VERSION = "vertex-2023-10-16"
_COUNTED = ("contents", "systemInstruction", "tools", "generationConfig")


class Vertex(Envelope):
    BETAS = betas.VERTEX

    def wrap(self, request: Request, headers: dict[str, str]) -> tuple[str, bytes]:
        endpoint, model = request.endpoint, quote(request.model, safe="@")
        place = f"projects/{self._provider.project}/locations/{self._provider.region}/publishers"
        if endpoint.api != CLAUDE:
            path = f"v1beta1/{place}/google/{endpoint.address(model, request.stream)}"
            return path, _countable(request) if endpoint.counts_tokens else request.body

        version = headers.get(VERSION_HEADER, "")
        fields = self._fields(request, _OWN_VERSION if version < FIRST_SHARED_VERSION else version)
        if wanted := self._betas(headers):
            headers[BETA_HEADER] = ",".join(wanted)
        if endpoint.counts_tokens:
            model = "count-tokens"
        else:
            fields.pop("model", None)
        action = "streamRawPredict" if request.stream else "rawPredict"
        return f"v1/{place}/anthropic/models/{model}:{action}", json.join_object(fields)


def _countable(request: Request) -> bytes:
    """To count more than `contents`, Gemini's own API wants a whole request inside the body."""
    respelled = FORMATS[request.endpoint.api].respelled
    inner = respelled(members(json.field(respelled(request.fields), "generateContentRequest")))
    if not inner:
        return request.body
    return json.dumps({name: inner[name] for name in _COUNTED if name in inner})
