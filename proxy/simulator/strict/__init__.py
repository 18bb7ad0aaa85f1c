"""Strict mode: refusing the requests that a real vendor refuses."""

from proxy.simulator.formats import Chat, Format, Messages, Responses
from proxy.simulator.strict import chat, messages, responses
from proxy.simulator.strict.rules import VENDORS, InvalidRequest, StrictContext
from proxy.simulator.wire import Json

__all__ = ["VENDORS", "refusal"]

_CHECKS = {Chat: chat.check, Responses: responses.check, Messages: messages.check}


def refusal(vendor: str, slug: str, format_: type[Format], body: Json, version: str) -> str | None:
    """Why `vendor` would answer 400. It knows the signatures and ids that hold `slug`."""
    rules = VENDORS[vendor]
    if format_ not in rules.formats:
        return f"{vendor} does not serve this endpoint."
    try:
        _CHECKS[format_](StrictContext(rules, slug, version), body)
    except InvalidRequest as refused:
        return str(refused)
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        return f"The body has the wrong shape: {error!r}"
    return None
