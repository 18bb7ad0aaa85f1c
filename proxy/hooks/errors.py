"""How a hook fails."""


class HookError(Exception):
    """A hook raised, ran out of time or could not be reached. The message is for the log."""

    def __init__(self, message: str, *, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient
