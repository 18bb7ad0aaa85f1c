"""Putting a target's events into the order that every format can say: one passage at a time."""

from collections import deque

from proxy.core.prompt import ToolKind
from proxy.core.stream import End, Finish, PartDelta, PartEnd, PartKind, PartStart
from proxy.core.usage import Usage
from proxy.formats import json
from proxy.formats.base import Json, MalformedError
from proxy.formats.conversion import builtin, opaque_state
from proxy.formats.conversion.adapter import ResponseOptions
from proxy.formats.conversion.answer import (
    Ending,
    Heard,
    Passage,
    Refused,
    ResponseEncoder,
    State,
    Stop,
)
from proxy.formats.conversion.losses import Losses
from proxy.formats.conversion.names import CallIds
from proxy.formats.conversion.tools import CUSTOM_INPUT
from proxy.formats.conversion.unfit import quoted
from proxy.translation.conformance import Conformance

_REFUSAL = -2
"""Stands for its index in the target's stream, where it shares one with the text."""


class PartSequencer:
    """A passage streams while it is first in line. Those behind it wait, as chat may mix calls.

    A call is closed only once its arguments are known to be all there, since agents then run it.
    What must first be converted or checked is withheld whole, so a miss leaves no trace.
    """

    def __init__(
        self,
        speaker: ResponseEncoder,
        terms: ResponseOptions,
        ids: CallIds,
        owner: str,
        losses: Losses,
        *,
        streamed: bool,
    ) -> None:
        self.ending = Ending()
        self.passages: list[Passage] = []
        self.said: list[Json] = []
        """The client's events, for the caller to take."""
        self.kept = 0
        """How many characters are held in memory."""
        self._speaker = speaker
        self._names = terms.names
        self._losses = losses
        self._conformance = Conformance(terms, losses)
        self._ids = ids
        self._owner = owner
        self._keeps_text = speaker.repeats_text or not streamed or self._conformance.checks_text
        self._opened = False
        self._blank: list[str] = []
        """Whitespace that waits for words to go with."""
        self._line: deque[Passage] = deque()
        self._found_broken: tuple[Passage, int] | None = None
        """A call that was not whole at this many pieces, and so need not be parsed again."""
        self._latest: dict[int, Passage] = {}
        self._states: dict[int | None, Json] = {}

    def tell(self, event: Heard) -> None:
        """Raises MalformedError for what the client cannot be given as it was made."""
        match event:
            case PartDelta():
                if event.text:
                    self.piece(event)
            case PartStart(kind=PartKind.TOOL_CALL):
                if not event.name:
                    raise MalformedError("a tool call has no name")
                tool, call_id = self._names.tool(event.name), self._ids.fit(event.call_id)
                self._queue(Passage(event.kind, event.index, tool, call_id))
            case PartEnd(index=index) if passage := self._latest.get(index):
                passage.ended = True
                self._advance()
            case Refused() if event.text:
                self.piece(PartDelta(_REFUSAL, PartKind.TEXT, event.text))
            case State():
                self._keep(event)
            case Usage():
                self.ending.usage = event
            case Finish() if not self._conformance.checks_text:
                self._settle()
            case End():
                # Not at the finish, since chat sends its usage after that.
                self.conclude()
                self._open()
                self.said += self._speaker.finish(self.passages, self.ending)

    def piece(self, delta: PartDelta) -> None:
        passage, text = self._latest.get(delta.index), delta.text
        if passage is None or passage.closed:
            if delta.kind is PartKind.TOOL_CALL and text.strip():
                raise MalformedError("a tool call went on after its arguments were whole")
            if delta.kind not in (PartKind.TEXT, PartKind.REASONING):
                return
            if delta.kind is PartKind.TEXT:
                if text.isspace() and not self._speaker.takes_blank_text:
                    self._blank.append(text)
                    self.kept += len(text)
                    return
                text, self._blank = "".join(self._blank) + text, []
            passage = Passage(delta.kind, delta.index, refuses=delta.index == _REFUSAL)
            self._queue(passage)
        live = passage.index >= 0
        if live:
            self.said.append(self._speaker.piece(passage, text))
        if self._keeps_text or not live or passage.kind is PartKind.TOOL_CALL:
            passage.pieces.append(text)
            self.kept += len(text)

    def conclude(self) -> None:
        """Judges the answer as a whole, and says what is left of it. Raises MalformedError."""
        passages = [*self.passages, *(each for each in self._line if each.index < 0)]
        spoken = [each for each in passages if each.kind is not PartKind.REASONING]
        if self._losses.names and not spoken and self.ending.stop is Stop.END:
            lost = ", ".join(map(quoted, sorted(self._losses.names)))
            raise MalformedError(f"the answer has only {lost}, which cannot be translated")
        only_text = all(each.kind is PartKind.TEXT and not each.refuses for each in spoken)
        if self._conformance.checks_text and only_text and self.ending.stop is Stop.END:
            # Earlier messages are commentary. Reasoning may have split the last one.
            final = [each for each in spoken if each.source == spoken[-1].source]
            text = self._conformance.text("".join(each.text for each in final))
            if len(final) == 1:
                final[0].pieces = [text]
        self._settle()

    def _settle(self) -> None:
        """Nothing more will come of the passages that are in line."""
        while self._line:
            passage = self._line.popleft()
            is_call = passage.kind is PartKind.TOOL_CALL
            if is_call and self.ending.stop.cut_short and _arguments(passage) is None:
                self._line.clear()
                return
            self._close(passage)
        called = any(each.kind is PartKind.TOOL_CALL for each in self.passages)
        if called and not self.ending.stop.cut_short:
            self.ending.stop, self.ending.sequence = Stop.CALLS, None

    def _keep(self, state: State) -> None:
        passage = None if state.index is None else self._latest.get(state.index)
        if passage and not passage.closed:
            self._states[state.index] = state.native
        elif state.native:
            seal = opaque_state.seal(self._owner, state.native)
            self._queue(Passage(PartKind.REASONING, None, seal=seal, ended=True))

    def _queue(self, passage: Passage) -> None:
        if passage.source is not None:
            self._latest[passage.source] = passage
        self._line.append(passage)
        self._advance()

    def _advance(self) -> None:
        while self._line:
            first, followed = self._line[0], len(self._line) > 1
            if not self._is_withheld(first):
                self._begin(first)
            elif first.kind is PartKind.TEXT:
                return
            if not (first.ended or followed):
                return
            if first.kind is PartKind.TOOL_CALL and not self._is_whole(first):
                # No arguments at all may be a call that needs none, or one that was cut off.
                goes_on = first.ended and followed and self._line[1].kind is PartKind.TOOL_CALL
                if first.pieces or not goes_on:
                    return
            self._close(self._line.popleft())

    def _is_withheld(self, passage: Passage) -> bool:
        if passage.kind is PartKind.TEXT:
            return self._conformance.withholds_text
        return passage.tool.kind is not ToolKind.FUNCTION or bool(passage.tool.strict)

    def _is_whole(self, call: Passage) -> bool:
        so_far = call, len(call.pieces)
        if so_far != self._found_broken and _arguments(call) is not None:
            return True
        self._found_broken = so_far
        return False

    def _open(self) -> None:
        if not self._opened:
            self._opened = True
            self.said += self._speaker.opening(self.ending.usage)

    def _begin(self, passage: Passage) -> None:
        if passage.index >= 0:
            return
        if self.passages and not self.passages[-1].closed:
            raise MalformedError("the answer went on after a tool call that was cut off")
        self._open()
        passage.index = len(self.passages)
        self.passages.append(passage)
        self.said += self._speaker.begin(passage)
        if passage.pieces and passage.tool.kind.streams:
            self.said.append(self._speaker.piece(passage, passage.text))

    def _close(self, passage: Passage) -> None:
        if passage.kind is PartKind.TOOL_CALL:
            self._complete(passage)
        elif passage.kind is PartKind.REASONING and not passage.seal:
            passage.seal = opaque_state.seal(self._owner, self._states.pop(passage.source, {}))
        self._begin(passage)
        passage.closed = True
        self.said += self._speaker.close(passage)

    def _complete(self, call: Passage) -> None:
        tool = call.tool
        if not call.text.strip():
            call.pieces = ["{}"]
            if call.index >= 0:
                self.said.append(self._speaker.piece(call, "{}"))
        if tool.kind is ToolKind.CUSTOM:
            call.pieces = [_custom_input(call)]
        elif (arguments := _arguments(call)) is not None:
            if tool.kind is ToolKind.BUILTIN:
                arguments = builtin.known_arguments(tool.name, arguments)
                call.pieces = [json.dumps(arguments).decode()]
            self._conformance.call(tool, arguments)
        elif self._is_withheld(call) or not self._speaker.takes_broken_arguments:
            raise MalformedError("the model gave a tool arguments that are not a JSON object")


def _arguments(call: Passage) -> Json | None:
    return json.object_in(call.text)


def _custom_input(call: Passage) -> str:
    """Models that were trained on the real tool give its text under another key, or bare."""
    if not call.text.lstrip().startswith(("{", "[", '"')):
        return call.text
    arguments = _arguments(call) or json.object_in(f'{{"":{call.text}}}') or {}
    given = [value for value in arguments.values() if value is not None]
    text = given[0] if len(given) == 1 else arguments.get(CUSTOM_INPUT)
    if not isinstance(text, str):
        raise MalformedError("the model called a custom tool with no one text for its input")
    return text
