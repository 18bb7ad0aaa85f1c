"""A stand-in LLM provider that serves every format and fails on cue.

It shares no code with the proxy, so a mistake in one cannot hide the same mistake in the other.
"""

from proxy.simulator.server import Simulator
from proxy.simulator.steps import Answer, Call, Drop, Fault, Raw, Reply, Seen, Silence, Status, Step

__all__ = [
    "Answer",
    "Call",
    "Drop",
    "Fault",
    "Raw",
    "Reply",
    "Seen",
    "Silence",
    "Simulator",
    "Status",
    "Step",
]
