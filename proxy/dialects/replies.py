"""Reading a provider's unstreamed 200, and judging whether it is a complete answer."""

from proxy.dialects import DIALECTS, errors, json, usage
from proxy.dialects.base import WRONG_SHAPE, MalformedError, not_json
from proxy.model.api import EMBEDDINGS, Endpoint
from proxy.model.stream import (
    StreamEvent,
)


def read_whole(endpoint: Endpoint, body: bytes) -> list[StreamEvent]:
    """The events that an unstreamed reply amounts to. Raises MalformedError."""
    try:
        payload = json.loads(body)
    except ValueError as error:
        raise not_json("the reply", error) from None
    if carried := errors.inside(payload):
        return [carried]
    if not isinstance(payload, dict):
        raise MalformedError("the reply is not a JSON object")
    if endpoint.answer_field and endpoint.answer_field not in payload:
        raise MalformedError(f"the reply has no `{endpoint.answer_field}`")
    if endpoint is EMBEDDINGS:
        return [used] if (used := usage.of_chat(payload)) else []
    if not endpoint.generates:
        return []
    try:
        return DIALECTS[endpoint.api].decode_answer(payload)
    except WRONG_SHAPE:
        raise MalformedError(f"the reply is not in the {endpoint.api} format") from None
