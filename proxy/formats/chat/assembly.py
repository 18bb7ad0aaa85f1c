"""Which calls a choice's `tool_calls` entries amount to, however a server has cut them.

An id says most, then an index, and where both mislead, the arguments: those that have closed take
no more, and only `{` begins any. What stays in doubt is kept apart, and decided at the finish.
"""

from dataclasses import dataclass, field
from itertools import dropwhile
from operator import attrgetter
from typing import Self

from proxy.formats import json
from proxy.formats.arguments import PLACEHOLDER, Arguments, as_text, canonical, opens_object
from proxy.formats.base import MOST_PARTS, Json, MalformedError, members, string

_MOST_RESTATEMENTS = 64
"""Each costs a reading of the whole call."""
_NUMBER = attrgetter("number")
_OUTER = ("index", "id", "type", "function", "custom")


@dataclass(slots=True)
class Entry:
    index: int | None
    id: str
    name: str
    text: str
    type: str
    """OpenAI gives it only in a call's first entry."""
    is_custom: bool
    is_text: bool
    """False if the arguments came as an object."""
    extras: Json

    @classmethod
    def read(cls, wire: Json) -> Self:
        function = members(wire.get("function") or wire.get("custom"))
        index, given = wire.get("index"), function.get("arguments", function.get("input"))
        return cls(
            index if type(index) is int else None,
            string(wire.get("id")),
            string(function.get("name")),
            PLACEHOLDER if given == {} else as_text(given),
            string(wire.get("type")),
            bool(wire.get("custom")),
            given is None or isinstance(given, str),
            {key: value for key, value in wire.items() if value and key not in _OUTER},
        )

    @property
    def goes_on(self) -> bool:
        """Whether its text can only be the rest of arguments that have begun."""
        return bool(self.text) and not opens_object(self.text)


@dataclass(slots=True, eq=False)
class Call:
    number: int
    index: int | None
    before: "Call | None"
    """The call that this may yet prove to be a part or a repeat of."""
    id: str = ""
    name: str = ""
    is_custom: bool = False
    named: bool = False
    """False while more of the name may follow."""
    arguments: Arguments = field(default_factory=Arguments)
    restated: list[str] = field(default_factory=list)
    """What had arrived, each time that the arguments seemed to start over."""
    extras: Json = field(default_factory=dict)
    """Fields such as Gemini's signature, until they are sent."""
    position: int | None = None
    """Its index for the client, once it has been announced."""
    sent: int = 0
    """How much of its arguments has been passed on."""

    @property
    def text(self) -> str:
        """Where it seemed to start over, it may only have begun an inner object alike."""
        stretches = [*self.restated, self.arguments.since(0)]
        if len(stretches) == 1 or json.is_whole("".join(stretches)):
            return "".join(stretches)
        if stretches[0] == PLACEHOLDER and self.sent < len(PLACEHOLDER):
            stretches = [*dropwhile(PLACEHOLDER.__eq__, stretches)] or [PLACEHOLDER]
        first, last = stretches[0], stretches[-1]
        if json.is_whole(first) and canonical(last) in (canonical(first), PLACEHOLDER):
            return first
        return last if last.startswith(first) and json.is_whole(last) else "".join(stretches)

    def fix(self, text: str) -> None:
        self.arguments, self.restated = Arguments(text), []

    def take(self, entry: Entry) -> None:
        self.id = self.id or entry.id
        self.is_custom = self.is_custom or entry.is_custom
        self.extras |= entry.extras
        if entry.name and entry.name != self.name:
            if self.named:
                raise MalformedError("a tool call's name changed after its arguments began")
            self.name += entry.name.removeprefix(self.name)
        if self._starts_over(entry.text):
            self.restated.append(self.arguments.since(0))
            self.arguments = Arguments()
        self.arguments.add(entry.text)
        self.named = self.named or bool(self.name and entry.text)

    def is_over_at(self, entry: Entry) -> bool:
        """Whether an entry that is addressed to this call begins another all the same."""
        renames = bool(entry.name and self.name) and entry.name != self.name
        if self.is_custom:
            return renames and self.named
        if entry.type and entry.id and self.id and self.arguments.closed and not entry.text:
            return True
        if entry.goes_on or not (entry.name and self.name):
            return False
        if self.arguments.closed:
            return self.named
        return renames and (self.named or bool(entry.type and not self.id))

    def goes_on_in(self, entry: Entry) -> bool:
        """For servers that count the index up, or make up an id, for each piece."""
        if entry.name not in ("", self.name) or not entry.text:
            return False
        if entry.goes_on:
            return self.arguments.open or (self.arguments.begun and not entry.name)
        is_near = entry.id in ("", self.id) or (entry.index == self.index and self.arguments.begun)
        return is_near and not entry.name and bool(self.restated or not self.arguments.closed)

    def absorbs(self, later: Self) -> bool:
        """Takes in what `later` adds, unless that is a call of its own."""
        if not self._may_be_restated_as(later):
            return False
        mine, theirs = self.text, later.text
        stands_apart = later.name and later.index != self.index and later.arguments.closed
        if stands_apart and json.is_whole(mine):
            return False  # If it is a double, that shows once both have all their parts.
        if mine.startswith(theirs) or (mine and canonical(mine) == canonical(theirs)):
            text = mine
        elif mine == PLACEHOLDER and later.index == self.index and self.sent < len(mine):
            text = theirs.lstrip()
        elif theirs.startswith(mine) and not json.is_whole(mine):
            text = theirs
        elif later.name or json.is_whole(mine):
            return False
        else:
            text = mine + theirs
        self.fix(text)
        self.extras |= later.extras
        return True

    def _may_be_restated_as(self, later: Self) -> bool:
        if not later.name or (later.id and (later.id, later.name) == (self.id, self.name)):
            return True
        if later.id or later.index != self.index:
            return False
        # From a server that gives no ids, two calls that look alike are two calls.
        alike, has_ids = later.name == self.name, bool(self.id)
        return (alike and has_ids) if later.arguments.begun else (alike or has_ids)

    def _starts_over(self, piece: str) -> bool:
        so_far = self.arguments
        if self.is_custom or not (so_far.begun and opens_object(piece)):
            return False
        return so_far.closed or (len(piece) >= so_far.size and piece.startswith(so_far.since(0)))


class Assembly:
    def __init__(self) -> None:
        self.begun: list[Call] = []
        self.regular = True
        """Whether a client that joins entries by their index has the same calls so far."""
        self._latest: Call | None = None
        self._by_index: dict[int, Call] = {}
        self._by_id: dict[str, Call] = {}
        self._changed: set[Call] = set()
        """Since the last finish. Some servers finish after each call."""
        self._judged = 0
        self._left_out: set[Call] = set()
        self._identities: set[tuple[str, str, str]] = set()
        self._restatements = 0

    def extend(self, wire: Json) -> Call | None:
        """A short cut for nearly every entry: one more piece of the arguments that are open."""
        call, function = self._latest, wire.get("function")
        if not (call and function and wire.get("index") == call.number and call.arguments.open):
            return None
        piece = function.get("arguments")
        if type(piece) is not str or "{" in piece or call.arguments.size < len(PLACEHOLDER):
            return None
        if len(wire) + len(function) > 3:
            return None
        call.arguments.add(piece)
        self._changed.add(call)
        return call

    def add(self, entry: Entry) -> Call | None:
        """The call that it belongs to. A placeholder belongs to none."""
        here = self._latest if entry.index is None else self._by_index.get(entry.index)
        known = self._by_id.get(entry.id)
        is_here = here and (not entry.id or here.id in ("", entry.id))
        is_back = known and entry.index in (None, known.index)
        addressed = here if is_here else known if is_back else None
        last = addressed or known or here or self._latest
        if addressed:
            continues = not addressed.is_over_at(entry)
        else:
            continues = last is not None and last.goes_on_in(entry)
        if not continues and (entry.id or entry.name or entry.text):
            return self._give(entry, self._begin(entry, last))
        if last is None or entry.index != last.number or entry.id or entry.name:
            self.regular = False
        return last and self._give(entry, last)

    def settle(self) -> list[Call]:
        """The calls that are new or longer, at a finish. Raises MalformedError."""
        fresh, self._judged = self.begun[self._judged :], len(self.begun)
        self._left_out.update([call for call in reversed(fresh) if self._is_absorbed(call)])
        for call in (it for it in fresh if it not in self._left_out):
            if call.name:
                if call.id and self._is_double(call):
                    self._left_out.add(call)
            elif call.arguments.begun or len(self.begun) == 1:
                raise MalformedError("a tool call has no name")
            else:
                self._left_out.add(call)
        calls, self._changed = sorted(self._changed - self._left_out, key=_NUMBER), set()
        for call in calls:
            call.fix(call.text)
        return calls

    def _begin(self, entry: Entry, before: Call | None) -> Call:
        if (number := len(self.begun)) >= MOST_PARTS:
            raise MalformedError(f"the answer has more than {MOST_PARTS} parts")
        if entry.index != number or not (entry.name and entry.id) or entry.id in self._by_id:
            self.regular = False
        self.begun.append(Call(number, entry.index, before))
        return self.begun[-1]

    def _give(self, entry: Entry, call: Call) -> Call:
        call.take(entry)
        if call.restated or not entry.is_text:
            self.regular = False
        self._latest = call
        self._changed.add(call)
        if entry.index is not None and (entry.id or entry.name or entry.text):
            self._by_index[entry.index] = call
        if entry.id and entry.id == call.id:
            self._by_id[call.id] = call
        return call

    def _is_double(self, call: Call) -> bool:
        known = len(self._identities)
        self._identities.add((call.id, call.name, canonical(call.text)))
        return len(self._identities) == known

    def _is_absorbed(self, call: Call) -> bool:
        if not (call.before and call.before.absorbs(call)):
            return False
        self._changed.add(call.before)
        self._restatements += 1
        if self._restatements > _MOST_RESTATEMENTS:
            raise MalformedError(f"its tool calls were restated over {_MOST_RESTATEMENTS} times")
        return True
