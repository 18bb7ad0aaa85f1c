from hypothesis import given
from hypothesis import strategies as st

from proxy.config import Sticky
from proxy.core.session import Pin, PinState, Rescue
from proxy.routing.pins import after_rescue, as_of


class Naive:
    """Keeps every rescue for ever, and looks through them all each time."""

    def __init__(self, rules):
        self.rules, self.times, self.restart, self.pin = rules, [], 0, None

    def count(self, now):
        if self.pin and now - self.pin[1] >= self.rules.ttl:
            self.pin, self.restart = None, len(self.times)
        return sum(now - self.rules.window <= at for at in self.times[self.restart :])

    def rescue(self, now, by):
        self.times.append(now)
        count = self.count(now)
        if count == self.rules.threshold:
            self.pin, self.restart = None if by == "a" else (by, now), len(self.times)
        return count


@given(
    st.builds(
        Sticky, threshold=st.integers(1, 4), window=st.integers(1, 9), ttl=st.integers(1, 30)
    ),
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from("abc")), max_size=60),
)
def test_the_window_agrees_with_a_naive_model(rules, steps):
    naive, pin_state, now = Naive(rules), PinState(), 0
    for wait, by in steps:
        now += wait
        current = as_of(pin_state, now, rules)
        assert len(current.rescues) == naive.count(now)
        assert current.pinned_to == (naive.pin and naive.pin[0])
        if by != (current.pinned_to or "a"):
            rescue = Rescue(by, by == "a", current.pinned_to)
            pin_state, count = after_rescue(pin_state, rescue, now, rules)
            assert count == naive.rescue(now, by)


def test_a_pin_with_no_ttl_never_lapses():
    rules = Sticky(threshold=1, ttl="never")
    pin_state, _ = after_rescue(PinState(), Rescue("b", False, None), 0, rules)
    assert as_of(pin_state, 10**9, rules).pin == Pin("b", 0, None)


def test_a_rescue_that_began_before_the_pin_does_not_count_against_it():
    pinned = PinState(pin=Pin("b", 0, 3600))
    assert after_rescue(pinned, Rescue("b", False, None), 1, Sticky()) == (pinned, 0)
