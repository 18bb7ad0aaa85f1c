"""Asking a provider which models it has."""

from contextlib import suppress

from proxy.deadlines import Deadline
from proxy.dialects import json
from proxy.dialects.base import members, string
from proxy.model.request import Caller
from proxy.upstream.faults import TRANSPORT_ERRORS
from proxy.upstream.provider import Upstream

_LONGEST_LISTING = 16 * 1024 * 1024


async def model_names(upstream: Upstream, caller: Caller, patience: float) -> list[str]:
    """Empty if the provider does not answer in time, or not with a list."""
    with suppress(*TRANSPORT_ERRORS, ValueError), Deadline(patience):
        body = bytearray()
        async with await upstream.get_models(caller, patience) as reply:
            while len(body) < _LONGEST_LISTING and (chunk := await reply.content.readany()):
                body += chunk
        listed = members(json.loads(bytes(body))).get("data")
        if reply.status == 200 and isinstance(listed, list):
            # Gemini lists its models with a prefix that requests do without.
            names = (string(members(each).get("id")).removeprefix("models/") for each in listed)
            return [name for name in names if name and name.isprintable()]
    return []
