"""A request on its way from a client of one format to a target of any."""

import json
from functools import cache
from itertools import product

from proxy.config import parse_config
from proxy.core.turn import Turn
from proxy.formats import FORMATS as TRANSLATED
from proxy.formats import requests
from proxy.translation.variants import RequestVariants
from tests.support.dialogue import tool
from tests.support.formats import FORMATS

PAIRS = list(product(FORMATS, FORMATS))
"""The client's format and the target's."""

_NOWHERE = {"base_url": "http://127.0.0.1:9", "api_key": "unused"}
_PROVIDERS = {
    **{api.name: {"api": api.name, **_NOWHERE} for api in FORMATS},
    **dict.fromkeys(("gemini", "mistral", "deepseek"), _NOWHERE),
}
_ROUTE = {"model": "*", "targets": [{"provider": name} for name in _PROVIDERS]}
_CONFIG = parse_config({"providers": _PROVIDERS, "routes": [_ROUTE], "state": "memory"})
_RESOLVED = _CONFIG.resolve("m")
TARGETS = {target.name: target for target in _RESOLVED.targets}


def parse(api, body):
    return requests.parse(TRANSLATED[api.name].endpoint, body)


def variants_for(request):
    return RequestVariants(_CONFIG, _RESOLVED, request, Turn("id", request.endpoint.path, 0))


@cache
def plain_variant(client, provider, *, stream):
    """The client's request, and the variant that takes it to the provider."""
    request = parse(client, json.dumps(client.body(tools=[tool(client)], stream=stream)).encode())
    variants, target = variants_for(request), TARGETS[provider.name]
    assert variants.takes(target)
    return request, variants.variant(target)
