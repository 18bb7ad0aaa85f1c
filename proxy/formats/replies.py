"""Reading a provider's unstreamed 200, and judging whether it is a complete answer."""

from contextlib import suppress

from proxy.core.request import Endpoint
from proxy.core.stream import StreamEvent
from proxy.formats import FORMATS, errors, json
from proxy.formats.base import WRONG_SHAPE, MalformedError, after_usage, members, not_json


def read_whole(endpoint: Endpoint, body: bytes) -> list[StreamEvent]:
    """The events that an unstreamed reply amounts to. Raises MalformedError."""
    return _events(endpoint, _payload(endpoint, body), False)


def read_reply(
    endpoint: Endpoint, body: bytes, with_state: bool
) -> tuple[bytes, list[StreamEvent]]:
    """The same for a provider's own reply, which is given back without any call that it doubles."""
    payload = _payload(endpoint, body)
    if endpoint.generates and FORMATS[endpoint.api].drop_doubled_calls(members(payload)):
        body = json.dumps(payload)
    return body, _events(endpoint, payload, with_state)


def _payload(endpoint: Endpoint, body: bytes) -> object:
    if endpoint.embeds:  # Decoding the vectors would hold up every other request.
        with suppress(ValueError, RecursionError):
            fields = json.split_object(body).items()
            return {
                key: [] if key == endpoint.answer_field else json.loads(it) for key, it in fields
            }
    try:
        return json.loads(body)
    except ValueError as error:
        raise not_json("the reply", error) from None


def _events(endpoint: Endpoint, payload: object, with_state: bool) -> list[StreamEvent]:
    wire = FORMATS[endpoint.api]
    if carried := errors.inside(payload):
        return after_usage(wire.usage_in(members(payload)), carried)
    if not isinstance(payload, dict):
        raise MalformedError("the reply is not a JSON object")
    if endpoint.answer_field and endpoint.answer_field not in payload:
        raise MalformedError(f"the reply has no `{endpoint.answer_field}`")
    if not endpoint.generates:
        return [used] if (used := wire.usage_in(payload)) else []
    try:
        return wire.decode_answer(payload, with_state)
    except WRONG_SHAPE:
        raise MalformedError(f"the reply is not in the {endpoint.api} format") from None
