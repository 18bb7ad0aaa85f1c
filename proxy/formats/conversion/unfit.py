"""Why a target cannot take a request."""

from proxy.core.text import printable, shorten

_KEPT = ("previous_response_id", "item_reference")
_NOT_KEPT = (
    ", and that backstay does not have: it keeps answers only with the route's `keep_responses`, "
    "for that long and up to a size. Set that, or send the whole history with `store: false`"
)


class UnfitError(Exception):
    """The request would lose its meaning on the way to this target, which is therefore skipped."""


class OnlyHostedError(UnfitError):
    """Its only tools are some that a provider runs."""


class UnforcedError(UnfitError):
    """It forces a call of one of the client's tools, and the target cannot be forced."""


def quoted(name: object) -> str:
    """Something that a client wrote, made fit for a message."""
    return f"'{shorten(printable(str(name)), 100)}'"


def untranslatable(what: str, kind: object, where: str) -> UnfitError:
    return UnfitError(f"the {what} {quoted(kind)} at `{where}` cannot be translated")


def not_stored(name: str) -> str:
    advice = _NOT_KEPT if name in _KEPT else ""
    return f"`{name}` refers to something that this provider has not stored{advice}"


def never_stored(name: str) -> str:
    advice = _NOT_KEPT if name in _KEPT else "; send the whole history instead"
    return f"`{name}` refers to an answer that no provider stored{advice}"
