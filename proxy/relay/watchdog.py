"""An attempt's deadline, which is each of its time-outs in turn."""

from proxy.deadlines import Deadline


class Watchdog(Deadline):
    name = ""
    excused = False
    """Set while the wait is not the provider's doing. A deadline in that time starts over."""

    def allow(self, name: str, seconds: float) -> None:
        """Set the deadline, counting from now."""
        self.name = name
        self.restart(seconds)

    def _ring(self, last: bool) -> None:
        if self.excused:
            self.restart(self.seconds)
        super()._ring(last)
