"""The script language of `backstay simulate`, as in `ok*3,503,hang,cut:3`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from proxy.simulator import endpoints
from proxy.simulator.calling import Calling
from proxy.simulator.steps import (
    OVERFLOW,
    SPENT,
    Answer,
    Drop,
    Fault,
    Reply,
    Seen,
    Silence,
    Status,
    Step,
)

_STEP = re.compile(r"(?P<verb>[a-z]+|\d{3})(?::(?P<number>\d{1,6}))?")
_CALL = re.compile(r'\s*(?:call:(?P<tool>[\w.-]+)(?=[{"])|run:(?="))', re.IGNORECASE)
_END = re.compile(r"(?:\*(?P<times>[1-9]\d{0,3}))?\s*(?:(?P<comma>,)|\Z)")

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
    'run:"COMMAND", call:TOOL{JSON}, '
    f"spent, overflow, empty, slow:SECONDS and {', '.join(f'{verb}:WORDS' for verb in _FAULTS)}; "
    "STEP*COUNT repeats one, up to 9999 times"
)


@dataclass(slots=True)
class Script:
    healthy: Reply
    steps: list[Step | Calling]
    names: list[str]
    """Each step as it was written."""
    _taken: int = 0

    @classmethod
    def parse(cls, text: str, healthy: Reply) -> "Script":
        """`healthy` is what `ok` means, and what the faults of a stream interrupt."""
        script = cls(healthy, [], [])
        for name, step, times in _read(text, healthy):
            script.steps.extend([step] * times)
            script.names.extend([name] * times)
        return script

    def answer(self, seen: Seen) -> Step:
        """A call waits for a request that can take it, as an agent's request for a title cannot."""
        step = self.steps[self._taken % len(self.steps)]
        if isinstance(step, Calling):
            endpoint = endpoints.find(seen)
            if not endpoint or endpoint.body or not (call := step.fitted_to(seen.json)):
                return self.healthy
            step = replace(self.healthy, answer=Answer("", calls=[call]))
        self._taken += 1
        return step

    def name_of(self, step: object) -> str | None:
        if isinstance(step, Reply) and step.answer.calls:
            return f"call:{step.answer.calls[0].name}"
        named = zip([self.healthy, *self.steps], ["ok", *self.names], strict=True)
        return next((name for candidate, name in named if candidate is step), None)


def _read(text: str, healthy: Reply) -> Iterator[tuple[str, Step | Calling, int]]:
    while True:
        step, length = _calling(text) or _plain(text, healthy)
        if not step or not (end := _END.match(text, length)):
            word = text[:length] + text[length:].partition(",")[0]
            raise ValueError(f"{word.strip()!r} is not a step; {_USAGE}")
        yield text[:length].strip(), step, int(end["times"] or 1)
        if not end["comma"]:
            return
        text = text[end.end() :]


def _calling(text: str) -> tuple[Calling, int] | None:
    """The call at the start of the text, and its length."""
    if not (start := _CALL.match(text)):
        return None
    try:
        arguments, length = json.JSONDecoder().raw_decode(text, start.end())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"what follows {start[0].strip()!r} is not JSON: {error}") from None
    return Calling(start["tool"], arguments), length


def _plain(text: str, healthy: Reply) -> tuple[Step | None, int]:
    word = re.split("[,*]", text, maxsplit=1)[0]
    if not (match := _STEP.fullmatch(word.strip().lower())):
        return None, len(word)
    number = int(match["number"]) if match["number"] else None
    return _step(match["verb"], number, healthy), len(word)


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
