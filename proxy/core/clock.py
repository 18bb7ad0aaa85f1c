"""The time of day comes in from outside, so that a test can move it."""

from collections.abc import Callable

Clock = Callable[[], float]
"""Seconds since the epoch."""
