"""Asking a provider which models it has."""

from collections.abc import Awaitable
from contextlib import suppress

from aiohttp import ClientResponse

from proxy.core.request import Caller
from proxy.deadlines import Deadline
from proxy.formats import json
from proxy.formats.base import Json, members, string
from proxy.transport.faults import TRANSPORT_ERRORS
from proxy.transport.provider import Upstream

_LONGEST_LISTING = 16 * 1024 * 1024


async def model_names(upstream: Upstream, caller: Caller, patience: float) -> list[str]:
    listed = await _listed(upstream.get_models(caller, patience), "data", patience)
    # Gemini lists its models with a prefix that requests do without.
    names = (string(each.get("id")).removeprefix("models/") for each in listed)
    return [name for name in names if name and name.isprintable()]


async def ollama_context(
    upstream: Upstream, model: str, caller: Caller, patience: float
) -> int | None:
    """How many tokens of context Ollama gave a model that it has loaded."""
    for each in await _listed(upstream.get_loaded_models(caller, patience), "models", patience):
        if each.get("name") in (model, f"{model}:latest"):
            return length if type(length := each.get("context_length")) is int else None
    return None


async def _listed(asking: Awaitable[ClientResponse], key: str, patience: float) -> list[Json]:
    """Empty if the provider does not answer in time, or not with a list."""
    with suppress(*TRANSPORT_ERRORS, ValueError), Deadline(patience):
        body = bytearray()
        async with await asking as reply:
            while len(body) < _LONGEST_LISTING and (chunk := await reply.content.readany()):
                body += chunk
        listed = members(json.loads(bytes(body))).get(key)
        if reply.status == 200 and isinstance(listed, list):
            return [members(each) for each in listed]
    return []
