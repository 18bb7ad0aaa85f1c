"""The script language of `backstay simulate`, as in `ok*3,503,hang,cut:3`."""

import re
from dataclasses import dataclass, replace

from proxy.simulator.steps import OVERFLOW, SPENT, Drop, Fault, Reply, Silence, Status, Step

_STEP = re.compile(r"(?P<verb>[a-z]+|\d{3})(?::(?P<number>\d{1,6}))?(?:\*(?P<times>[1-9]\d{0,3}))?")

_FAULTS: dict[str, Fault] = {
    "cut": "close",
    "reset": "reset",
    "stall": "hang",
    "error": "error",
    "garbage": "garbage",
    "done": "done",
    "abort": "abort",
}

_USAGE = (
    "the steps are ok, a status from 400 to 599 (429:SECONDS sets Retry-After), hang, drop, "
    f"spent, overflow, empty, slow:SECONDS and {', '.join(f'{verb}:WORDS' for verb in _FAULTS)}; "
    "STEP*COUNT repeats one, up to 9999 times"
)


@dataclass(frozen=True, slots=True)
class Script:
    steps: list[Step]
    names: list[str]
    """Each step as it was written."""

    @classmethod
    def parse(cls, text: str, healthy: Reply) -> "Script":
        """`healthy` is what `ok` means, and what the faults of a stream interrupt."""
        script = cls([], [])
        for word in map(str.strip, text.split(",")):
            match = _STEP.fullmatch(word.lower())
            number = int(match["number"]) if match and match["number"] else None
            if not match or not (step := _step(match["verb"], number, healthy)):
                raise ValueError(f"{word!r} is not a step; {_USAGE}")
            times = int(match["times"] or 1)
            script.steps.extend([step] * times)
            script.names.extend([word.partition("*")[0]] * times)
        return script

    def name_of(self, step: Step | None) -> str | None:
        named = zip(self.steps, self.names, strict=True)
        return next((name for candidate, name in named if candidate is step), None)


def _step(verb: str, number: int | None, healthy: Reply) -> Step | None:
    match verb, number:
        case "ok", None:
            return healthy
        case "hang", None:
            return Silence()
        case "drop", None:
            return Drop()
        case "spent", None:
            return SPENT
        case "overflow", None:
            return OVERFLOW
        case "empty", None:
            return replace(healthy, fault="empty")
        case "slow", int(seconds):
            return replace(healthy, delay=seconds)
        case _ if verb in _FAULTS:
            return replace(healthy, fault=_FAULTS[verb], after=number or 0)
        case _ if verb.isdigit() and 400 <= int(verb) <= 599:
            return Status(int(verb), headers={} if number is None else {"Retry-After": str(number)})
    return None
