"""The many ways in which servers cut the same tool calls into a stream."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random
from typing import Literal, Self, get_args

from proxy.simulator.formats.messages import Messages
from proxy.simulator.formats.responses import Responses
from proxy.simulator.parts import Part
from proxy.simulator.steps import Call
from proxy.simulator.wire import DONE, Json, data, decode, encode

Indexes = Literal["counted", "from one", "always zero", "missing", "one for each piece"]
Ids = Literal["first", "repeated", "late", "missing", "one for each piece", "one for all calls"]
Names = Literal["first", "repeated", "late", "in pieces"]
Arguments = Literal["pieces", "whole", "object", "cumulative", "sent again", "after {}"]


@dataclass(frozen=True, slots=True)
class Habits:
    """How a server streams calls. The defaults are OpenAI's.

    Messages and responses go by `doubles` and `arguments` alone.
    """

    indexes: Indexes = "counted"
    ids: Ids = "first"
    names: Names = "first"
    arguments: Arguments = "pieces"
    doubles: bool = False
    """Whether one call comes a second time, with the same id."""
    interleaves: bool = False

    @classmethod
    def draw(cls, chance: Random) -> Self:
        """Any mix from which the calls can still be told."""
        while True:
            indexes, ids, names, arguments = (
                chance.choice(get_args(each)) if chance.random() < 0.6 else get_args(each)[0]
                for each in (Indexes, Ids, Names, Arguments)
            )
            doubles, interleaves = chance.random() < 0.25, chance.random() < 0.25
            if (habits := cls(indexes, ids, names, arguments, doubles, interleaves)).is_legible:
                return habits

    @property
    def keeps_ids(self) -> bool:
        """Whether each call can reach the client under the id that it was given."""
        return self.ids not in ("missing", "one for all calls")

    @property
    def is_legible(self) -> bool:
        by_index = self.indexes in ("counted", "from one")
        by_id = self.ids == "repeated" and self.indexes != "one for each piece"
        per_piece = (self.indexes, self.ids).count("one for each piece")
        if per_piece and (
            per_piece > 1 or self.names != "first" or self.ids == "late" or self.interleaves
        ):
            return False
        restates = self.arguments in ("sent again", "after {}")
        unmarked = self.ids in ("missing", "late")
        if unmarked and (self.names, True) in (("repeated", restates), ("late", self.interleaves)):
            return False
        if self.ids == "one for all calls" and not by_index:
            return False
        if self.doubles and self.ids in ("missing", "one for each piece"):
            return False
        if self.interleaves and not (by_index or (by_id and not self.doubles)):
            return False
        if self.ids in ("first", "repeated") or (by_index and not per_piece):
            return not per_piece or self.arguments in ("pieces", "whole", "object")
        return self.names == "first" and self.arguments in ("pieces", "whole", "object")


def chunks(api: str, calls: Sequence[Call], habits: Habits, chance: Random) -> list[bytes]:
    """A whole stream of these calls. Each needs an id, and arguments that are a JSON object."""
    calls = [replace(call, arguments=_text(call)) for call in calls]
    if habits.doubles:
        at = chance.randrange(len(calls))
        calls.insert(chance.randint(at + 1, len(calls)), calls[at])
    if api == "chat":
        return _chat([*_entries(calls, habits, chance)], chance)
    way = habits.arguments if habits.arguments in ("sent again", "after {}") else "pieces"
    parts = [
        _Restated("call", index, _pieces(str(call.arguments), way, chance), call)
        for index, call in enumerate(calls)
    ]
    answer = (Messages if api == "messages" else Responses)("cut", {}, [*parts])
    return [answer.opening(), *answer.pieces(), answer.closing()]


class _Restated(Part):
    """Its pieces may add up to more than its arguments."""

    @property
    def whole(self) -> str:
        return str(self.call.arguments)


def _text(call: Call) -> str:
    return call.arguments if isinstance(call.arguments, str) else encode(call.arguments).decode()


def _cut(text: str, most: int, chance: Random) -> list[str]:
    cuts = chance.sample(range(1, len(text)), chance.randint(0, min(most, len(text) - 1)))
    return [text[start:end] for start, end in pairwise([0, *sorted(cuts), len(text)])]


def _pieces(text: str, way: Arguments, chance: Random) -> list[str]:
    pieces = [text] if way in ("whole", "object") else _cut(text, 8, chance)
    if way == "cumulative":
        return ["".join(pieces[: at + 1]) for at in range(len(pieces))]
    return {"sent again": [*pieces, text], "after {}": ["{}", *pieces]}.get(way, pieces)


def _entries(calls: Sequence[Call], habits: Habits, chance: Random) -> Iterator[Json]:
    queues = [
        [(number, entry) for entry in _entries_of(call, habits, chance)]
        for number, call in enumerate(calls)
    ]
    sent = begun = 0
    while any(queues):
        ready = [it for it in queues[: begun + 1] if it]
        number, entry = (chance.choice(ready) if habits.interleaves else ready[0]).pop(0)
        begun = max(begun, number + 1)
        index = {"from one": number + 1, "always zero": 0, "one for each piece": sent}
        sent += 1
        place = {} if habits.indexes == "missing" else {"index": index.get(habits.indexes, number)}
        yield place | entry


def _entries_of(call: Call, habits: Habits, chance: Random) -> Iterator[Json]:
    names = {"late": ["", call.name], "in pieces": _cut(call.name, 2, chance)}
    functions: list[Json] = [{"name": name} for name in names.get(habits.names, [call.name])]
    pieces = _pieces(str(call.arguments), habits.arguments, chance)
    given = [decode(pieces[0])] if habits.arguments == "object" else pieces
    functions[-1]["arguments"] = given.pop(0) if chance.random() < 0.5 else ""
    repeated = {"name": call.name} if habits.names == "repeated" else {}
    functions += [{**repeated, "arguments": piece} for piece in given]
    for at, function in enumerate(functions):
        call_id = {
            "first": None if at else call.id,
            "repeated": call.id,
            "late": call.id if at == min(1, len(functions) - 1) else None,
            "missing": None if at else "",
            "one for each piece": f"{call.id}_{at}" if at else call.id,
            "one for all calls": None if at else "call_0",
        }[habits.ids]
        entry: Json = {"function": function} if at else {"type": "function", "function": function}
        yield entry if call_id is None else {"id": call_id, **entry}


def _chat(entries: list[Json], chance: Random) -> list[bytes]:
    def chunk(delta: Json, reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        head = {"id": "chatcmpl-cut", "object": "chat.completion.chunk", "created": 1}
        return data({**head, "model": "simulated", "choices": [choice]})

    deltas: list[Json] = [{"role": "assistant"}]
    while entries:
        together = chance.choice((1, 1, 1, 2, 5))
        deltas.append({"tool_calls": entries[:together]})
        del entries[:together]
    last = deltas.pop() if chance.random() < 0.3 else {}
    return [*map(chunk, deltas), chunk(last, chance.choice(("tool_calls", "stop"))), DONE]
