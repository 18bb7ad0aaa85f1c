"""A request on its way from a client of one format to a target of any."""

import json
from functools import cache
from itertools import product

from proxy.config import parse_config
from proxy.core.turn import Turn
from proxy.formats import FORMATS, requests
from proxy.translation.variants import RequestVariants
from tests.fuzz import samples
from tests.fuzz.apis import CLIENTS, GEMINI, PROVIDERS

PAIRS = list(product(CLIENTS, PROVIDERS))
"""The client's format and the target's."""

_NOWHERE = {"base_url": "http://127.0.0.1:9", "api_key": "unused"}
_PROVIDERS = {
    **{api.name: {"api": api.name, **_NOWHERE} for api in PROVIDERS},
    **{f"preset-{it}": {"preset": it, **_NOWHERE} for it in ("gemini", "mistral", "deepseek")},
}
_ROUTE = {"model": "*", "targets": [{"provider": name} for name in _PROVIDERS]}
_CONFIG = parse_config({"providers": _PROVIDERS, "routes": [_ROUTE], "state": "memory"})
_RESOLVED = _CONFIG.resolve("m")
TARGETS = {target.name: target for target in _RESOLVED.targets}


def parse(api, body, *, stream=False):
    """`stream` is for Gemini, whose path says that, and names the model."""
    named = "m" if api is GEMINI else None
    return requests.parse(FORMATS[api.name].endpoint, body, (), named, stream)


def variants_for(request):
    return RequestVariants(_CONFIG, _RESOLVED, request, Turn("id", request.endpoint.path, 0))


@cache
def plain_variant(client, provider, *, stream):
    """The client's request, and the variant that takes it to the provider."""
    request = parse(client, json.dumps(samples.plain(client, stream)).encode(), stream=stream)
    variants, target = variants_for(request), TARGETS[provider.name]
    assert variants.takes(target)
    return request, variants.variant(target)
