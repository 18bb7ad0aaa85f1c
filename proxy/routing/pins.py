"""The sliding window of rescues, and the pin that a full window sets."""

from proxy.config import Sticky
from proxy.core.session import Pin, PinState, Rescue

BREAK_SECONDS = 60
"""A request this soon after a broken stream is taken for the agent's own retry."""
_MOST_RESCUES = 100
"""A rescuer that cannot be pinned never restarts the count."""


def has_lapsed(pin: Pin | None, now: float) -> bool:
    return pin is not None and pin.until is not None and now >= pin.until


def as_of(pin_state: PinState, now: float, rules: Sticky) -> PinState:
    """Drop what age has removed. The window includes both its ends."""
    if has_lapsed(pin_state.pin, now):
        return PinState()
    recent = tuple(at for at in pin_state.rescues if now - at <= rules.window)
    return PinState(recent, pin_state.pin)


def after_rescue(
    pin_state: PinState, rescue: Rescue, now: float, rules: Sticky
) -> tuple[PinState, int]:
    """The new state, and the count to report: a pin restarts the count but is shown it."""
    pin_state = as_of(pin_state, now, rules)
    if rescue.pinned_to != pin_state.pinned_to:
        # The pin moved while this request ran, so it says nothing about today's first choice.
        return pin_state, len(pin_state.rescues)

    rescues = (*pin_state.rescues, now)[-max(rules.threshold, _MOST_RESCUES) :]
    if len(rescues) < rules.threshold or not (rescue.by_primary or rescue.may_pin):
        return PinState(rescues, pin_state.pin), len(rescues)
    if rescue.by_primary:
        return PinState(), len(rescues)
    until = None if rules.ttl is None else now + rules.ttl
    return PinState(pin=Pin(rescue.by, now, until)), len(rescues)
