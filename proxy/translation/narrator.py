"""Putting a target's events into the order that every format can say: one passage at a time."""

from collections import deque

from proxy.dialects import json
from proxy.dialects.base import Json, MalformedError
from proxy.model.prompt import ToolKind
from proxy.model.stream import End, Finish, PartDelta, PartEnd, PartKind, PartStart
from proxy.model.usage import Usage
from proxy.translation import seals
from proxy.translation.answer import Ending, Heard, Passage, Speaker, State, Stop
from proxy.translation.names import CallIds, ToolNames
from proxy.translation.tools import CUSTOM_INPUT


class Narrator:
    """A passage streams while it is first in line. Those behind it wait, as chat may mix calls.

    A call is closed only once its arguments are known to be all there, since agents then run it.
    """

    def __init__(
        self, speaker: Speaker, names: ToolNames, ids: CallIds, owner: str, *, streamed: bool
    ) -> None:
        self.ending = Ending()
        self.passages: list[Passage] = []
        self.said: list[Json] = []
        """The client's events, for the caller to take."""
        self.kept = 0
        """How many characters are held in memory."""
        self._speaker = speaker
        self._names = names
        self._ids = ids
        self._owner = owner
        self._keeps_text = speaker.repeats_text or not streamed
        self._opened = False
        self._blank: list[str] = []
        """Whitespace that waits for words to go with."""
        self._line: deque[Passage] = deque()
        self._found_broken: tuple[Passage, int] | None = None
        """A call that was not whole at this many pieces, and so need not be parsed again."""
        self._latest: dict[int, Passage] = {}
        self._states: dict[int | None, Json] = {}

    def tell(self, event: Heard) -> None:
        """Raises MalformedError for a call that the client's format cannot hold as it was made."""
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
            case State():
                self._keep(event)
            case Usage():
                self.ending.usage = event
            case Finish():
                self.settle()
            case End():
                # Not at the finish, since chat sends its usage after that.
                self.settle()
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
            passage = Passage(delta.kind, delta.index)
            self._queue(passage)
        live = passage.index >= 0 and passage.tool.kind is ToolKind.FUNCTION
        if live:
            self.said.append(self._speaker.piece(passage, text))
        if self._keeps_text or not live or passage.kind is PartKind.TOOL_CALL:
            passage.pieces.append(text)
            self.kept += len(text)

    def settle(self) -> None:
        """Nothing more will come of the passages that are in line."""
        while self._line:
            passage = self._line.popleft()
            is_call = passage.kind is PartKind.TOOL_CALL
            if is_call and self.ending.stop.cut_short and _arguments(passage) is None:
                self._line.clear()
                return
            self._begin(passage)
            self._close(passage)
        called = any(each.kind is PartKind.TOOL_CALL for each in self.passages)
        if called and not self.ending.stop.cut_short:
            self.ending.stop, self.ending.sequence = Stop.CALLS, None

    def _keep(self, state: State) -> None:
        passage = None if state.index is None else self._latest.get(state.index)
        if passage and not passage.closed:
            self._states[state.index] = state.native
        elif state.native:
            seal = seals.seal(self._owner, state.native)
            self._queue(Passage(PartKind.REASONING, None, seal=seal, ended=True))

    def _queue(self, passage: Passage) -> None:
        if passage.source is not None:
            self._latest[passage.source] = passage
        self._line.append(passage)
        self._advance()

    def _advance(self) -> None:
        while self._line:
            first, followed = self._line[0], len(self._line) > 1
            self._begin(first)
            if not (first.ended or followed):
                return
            if first.kind is PartKind.TOOL_CALL and not self._is_whole(first):
                # No arguments at all may be a call that needs none, or one that was cut off.
                goes_on = first.ended and followed and self._line[1].kind is PartKind.TOOL_CALL
                if first.pieces or not goes_on:
                    return
            self._close(self._line.popleft())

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
        if passage.pieces and passage.tool.kind is ToolKind.FUNCTION:
            self.said.append(self._speaker.piece(passage, passage.text))

    def _close(self, passage: Passage) -> None:
        if passage.kind is PartKind.TOOL_CALL:
            self._complete(passage)
        elif passage.kind is PartKind.REASONING and not passage.seal:
            passage.seal = seals.seal(self._owner, self._states.pop(passage.source, {}))
        passage.closed = True
        self.said += self._speaker.close(passage)

    def _complete(self, call: Passage) -> None:
        kind = call.tool.kind
        if not call.text.strip():
            call.pieces = ["{}"]
            if kind is ToolKind.FUNCTION:
                self.said.append(self._speaker.piece(call, "{}"))
        arguments = _arguments(call)
        if kind is ToolKind.CUSTOM:
            if not isinstance(text := (arguments or {}).get(CUSTOM_INPUT), str):
                raise MalformedError("the model called a custom tool with no text for its input")
            call.pieces = [text]
            self.said.append(self._speaker.piece(call, text))
        elif arguments is None and not (
            kind is ToolKind.FUNCTION and self._speaker.takes_broken_arguments
        ):
            raise MalformedError("the model gave a tool arguments that are not a JSON object")


def _arguments(call: Passage) -> Json | None:
    return json.object_in(call.text)
