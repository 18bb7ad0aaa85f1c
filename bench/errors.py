"""How a run fails."""


class BenchError(Exception):
    """A gateway misbehaved, so its figures would mean nothing."""
