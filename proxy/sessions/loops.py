"""Whether a history ends in a loop: the same calls with the same results, again and again."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice, tee
from typing import NamedTuple

from proxy.core.request import Request
from proxy.core.steps import Asked, Called, Returned, Step
from proxy.formats import FORMATS, json
from proxy.formats.base import members
from proxy.formats.tail import items_from_end

LONGEST_CYCLE = 4
_MOST_ITEMS = 10_000
_MOST_RECENT = 32
"""Room for the cycles of several sub-agents that share a session."""
_OPENING = 256
"""How many bytes of a call's arguments tell whether it waits."""

_WAITING_TOOL = re.compile(
    r"(?i:(?:^|[._-])(?:a?wait|sleep|poll)(?:$|[._-]))|^(?:[Aa]wait|[Ww]ait|[Ss]leep|[Pp]oll)[A-Z]"
    r"|^(?:TaskOutput|BashOutput|AgentOutput|ScheduleWakeup|command_status|read_background_output)"
)
# A command that sleeps first or for long, or Codex reading on from a process that it has started.
_WAITING_ARGUMENTS = re.compile(
    rb'"(?:command|cmd)":"(?:sleep|Start-Sleep) |"chars":""|^\{"session_id":\d+|\.write_stdin\('
    rb'|"(?:command|cmd)":.*\b(?:sleep|Start-Sleep(?: -Seconds)?) (?:\d\d|\d[mh])'
)
# What agents add to a result, which differs each time although nothing has changed.
_INCIDENTAL = re.compile(
    rb"(?:Chunk ID|Wall time|PGID|chunk_id|wall_time_seconds|duration_seconds)[\\\": ]+[\w.]+"
    rb"|(?:\\n)*<system-reminder>(?:[^<]|<(?!/?system-reminder>))*+</system-reminder>(?:\\n)*"
)


class Loop(NamedTuple):
    calls: frozenset[int]
    """The digests of the calls in one cycle."""
    tools: list[str]
    length: int
    """How many turns a cycle takes."""

    def has(self, name: str, arguments: str) -> bool:
        return hash((name, _canonical(arguments))) in self.calls


class _Turn(NamedTuple):
    """The calls of one answer with their results, or a user's message."""

    calls: dict[int, str]
    outcomes: list[tuple[int, object]]

    def of_calls(self) -> int:
        return hash(frozenset(self.calls))

    def of_results(self) -> Hashable:
        return tuple(sorted((call, _result_digest(result)) for call, result in self.outcomes))


def cycle_length(digests: Iterable[Hashable], repeats: int) -> int:
    """Of the shortest cycle with which these begin, `repeats` times running, or 0."""
    seen: list[Hashable] = []
    lengths: list[int] = [*range(1, LONGEST_CYCLE + 1)]
    for at, digest in enumerate(digests):
        seen.append(digest)
        lengths = [it for it in lengths if at < it or seen[at - it] == digest]
        if not lengths:
            break
        if len(seen) >= lengths[0] * repeats:
            return lengths[0]
    return 0


def loop_in(
    steps: Iterable[Step], repeats: int, is_ignored: Callable[[str], object], recent: list[int]
) -> Loop | None:
    """The newest step comes first. Reads no further than it takes to see progress.

    `recent` saves reading, if it is kept from one request of a session to the next.
    """
    turns = _turns(steps, is_ignored)
    newest, by_calls, by_results, last = tee(turns, 4)
    if not _may_come_again(map(_Turn.of_calls, newest), recent):
        return None
    # Results are long, so they are compared only once the calls have been seen to repeat.
    if not cycle_length(map(_Turn.of_calls, by_calls), repeats):
        return None
    if not (length := cycle_length(map(_Turn.of_results, by_results), repeats)):
        return None
    calls = {call: name for it in [*islice(last, length)][::-1] for call, name in it.calls.items()}
    return Loop(frozenset(calls), [*dict.fromkeys(calls.values())], length)


def steps_from_end(request: Request) -> Iterator[Step]:
    wire = FORMATS[request.endpoint.api]
    if history := request.fields.get(wire.results.history):
        for item in islice(items_from_end(history), _MOST_ITEMS):
            yield from reversed(wire.steps_in(members(item)))


def digested(step: Step) -> Step:
    """Small enough to remember, and equal to another only if the two were."""
    if isinstance(step, Called):
        return Called(step.id, step.name, _canonical(step.arguments))
    return step._replace(content=_result_digest(step.content))


def _may_come_again(digests: Iterator[int], recent: list[int]) -> bool:
    """False if the newest turn's calls are new to a session whose last ones are known."""
    if (newest := next(digests, None)) is None:
        return False
    may_repeat = not recent or newest in recent
    recent[:] = newest, *(recent[:_MOST_RECENT] or islice(digests, LONGEST_CYCLE))
    return may_repeat


def _turns(steps: Iterable[Step], is_ignored: Callable[[str], object]) -> Iterator[_Turn]:
    """The newest first. There are none unless the very last step is a result that counts."""
    results: dict[str, object] = {}
    turn, is_newest = _Turn({}, []), True
    for step in steps:
        if type(step) is Returned:
            results[step.id] = step.content
        elif type(step) is Asked:
            if is_newest and not results:
                return
            # A person's new words are progress, while a script's "go on" is part of the cycle.
            results.clear()
            yield _Turn({}, [(0, step.content)])
        elif type(step) is Called and step.id in results:
            result, arguments = results.pop(step.id), _canonical(step.arguments)
            if not (is_ignored(step.name) or _waits(step.name, arguments)):
                turn.calls[call := hash((step.name, arguments))] = step.name
                turn.outcomes.append((call, result))
            if results:
                continue
            if turn.calls:
                yield turn
            elif is_newest:
                return
            turn, is_newest = _Turn({}, []), False


def _waits(name: str, arguments: bytes) -> bool:
    return bool(_WAITING_TOOL.search(name) or _WAITING_ARGUMENTS.search(arguments))


def _canonical(arguments: object) -> bytes:
    if isinstance(arguments, bytes):  # It has been digested.
        return arguments
    decoded = json.object_in(arguments or "{}") if isinstance(arguments, str) else None
    text = json.sorted_dumps((arguments or {}) if decoded is None else decoded)
    return b"%b %x" % (text[:_OPENING], hash(text))


def _result_digest(result: object) -> int:
    return hash(_INCIDENTAL.sub(b"", json.dumps(result)))
