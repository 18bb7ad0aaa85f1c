"""The sliding window of rescues, and the pin that a full window sets."""

from proxy.config import Sticky
from proxy.core.session import Pin, Rescue, Standing

BREAK_SECONDS = 60
"""A request this soon after a broken stream is taken for the agent's own retry."""
_MOST_RESCUES = 100
"""A rescuer that cannot be pinned never restarts the count."""


def has_lapsed(pin: Pin | None, now: float) -> bool:
    return pin is not None and pin.until is not None and now >= pin.until


def as_of(standing: Standing, now: float, rules: Sticky) -> Standing:
    """Drop what age has removed. The window includes both its ends."""
    if has_lapsed(standing.pin, now):
        return Standing()
    recent = tuple(at for at in standing.rescues if now - at <= rules.window)
    return Standing(recent, standing.pin)


def after_rescue(
    standing: Standing, rescue: Rescue, now: float, rules: Sticky
) -> tuple[Standing, int]:
    """The new standing, and the count to report: a pin restarts the count but is shown it."""
    standing = as_of(standing, now, rules)
    if rescue.pinned_to != standing.pinned_to:
        # The pin moved while this request ran, so it says nothing about today's first choice.
        return standing, len(standing.rescues)

    rescues = (*standing.rescues, now)[-max(rules.threshold, _MOST_RESCUES) :]
    if len(rescues) < rules.threshold or not (rescue.by_primary or rescue.may_pin):
        return Standing(rescues, standing.pin), len(rescues)
    if rescue.by_primary:
        return Standing(), len(rescues)
    until = None if rules.ttl is None else now + rules.ttl
    return Standing(pin=Pin(rescue.by, now, until)), len(rescues)
