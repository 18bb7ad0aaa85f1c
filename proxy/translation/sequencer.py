"""Putting a target's events into the order that every format can take: one part at a time."""

from collections import deque

from proxy.core.prompt import ToolKind
from proxy.core.stream import (
    End,
    Finish,
    OpaqueState,
    PartDelta,
    PartEnd,
    PartJoin,
    PartKind,
    PartStart,
    StreamEvent,
    Untranslatable,
)
from proxy.core.usage import Usage
from proxy.formats import json
from proxy.formats.base import Json, MalformedError
from proxy.formats.conversion import builtin, opaque_state
from proxy.formats.conversion.adapter import ResponseOptions
from proxy.formats.conversion.answer import (
    Ending,
    OutputPart,
    PartState,
    ResponseEncoder,
    Stop,
    stop_for,
)
from proxy.formats.conversion.losses import Losses
from proxy.formats.conversion.names import CallIds
from proxy.formats.conversion.tools import CUSTOM_INPUT
from proxy.formats.conversion.unfit import quoted
from proxy.translation.conformance import Conformance

_REFUSAL = -2
"""Stands for its index in the target's stream, where it shares one with the text."""


class PartSequencer:
    """A part streams while it is first in line. Those behind it wait, as chat may mix calls.

    A call is closed only once its arguments are known to be all there, since agents then run it.
    What must first be converted or checked is withheld whole, so a miss leaves no trace.
    """

    def __init__(
        self,
        encoder: ResponseEncoder,
        options: ResponseOptions,
        ids: CallIds,
        owner: str,
        losses: Losses,
        *,
        streamed: bool,
    ) -> None:
        self.ending = Ending()
        self.parts: list[OutputPart] = []
        """Those that are closed."""
        self.output: list[Json] = []
        """The client's events, for the caller to take."""
        self.kept = 0
        """How many characters are held in memory."""
        self._encoder = encoder
        self._names = options.names
        self._losses = losses
        self._conformance = Conformance(options, losses)
        self._ids = ids
        self._owner = owner
        self._keeps_text = encoder.repeats_text or not streamed or self._conformance.checks_text
        self._started = False
        self._blank: list[str] = []
        """Whitespace that waits for words to go with."""
        self._queue: deque[OutputPart] = deque()
        self._found_broken: tuple[OutputPart, int] | None = None
        """A call that was not whole at this many pieces, and so need not be parsed again."""
        self._latest: dict[int, OutputPart] = {}
        self._joined: dict[int, int] = {}
        """For a text that goes on with an earlier one, the index of that one."""
        self._cut: OutputPart | None = None
        """An open call whose arguments never ended."""
        self._states: dict[int | None, Json] = {}

    def add(self, event: StreamEvent) -> None:
        """Raises MalformedError for what the client cannot be given as it was made."""
        if type(event) is PartDelta:  # Nearly every event, and `match` is slow.
            if event.text:
                self._piece(event)
            return
        match event:
            case PartStart(kind=PartKind.TOOL_CALL):
                if not event.name:
                    raise MalformedError("a tool call has no name")
                tool, call_id = self._names.tool(event.name), self._ids.fit(event.call_id)
                self._enqueue(OutputPart(event.kind, event.index, tool, call_id))
            case PartEnd(index=index, final=True) if part := self._latest.get(index):
                part.complete = True
                self._advance()
            case PartJoin(index=index):
                self._joined[index] = self._joined.get(index - 1, index - 1)
            case OpaqueState():
                self._keep(event)
            case Untranslatable():
                self._losses.add(event.name)
            case Usage():
                self.ending.usage = event
            case Finish():
                self.ending.stop, self.ending.sequence = stop_for(event), event.sequence or None
                self.add(PartDelta(_REFUSAL, PartKind.TEXT, event.explanation, refusal=True))
                if not self._conformance.checks_text:
                    self._settle()
            case End():
                # Not at the finish, since chat sends its usage after that.
                self.conclude()
                self._start()
                self.output += self._encoder.finish(self.parts, self.ending)

    def _piece(self, delta: PartDelta) -> None:
        source = _REFUSAL if delta.refusal else self._joined.get(delta.index, delta.index)
        part, text = self._latest.get(source), delta.text
        if part is None or part.state is PartState.CLOSED:
            if delta.kind is PartKind.TOOL_CALL and text.strip():
                raise MalformedError("a tool call went on after its arguments were whole")
            if delta.kind not in (PartKind.TEXT, PartKind.REASONING):
                return
            if delta.kind is PartKind.TEXT:
                if text.isspace() and not self._encoder.takes_blank_text:
                    self._blank.append(text)
                    self.kept += len(text)
                    return
                text, self._blank = "".join(self._blank) + text, []
            part = OutputPart(delta.kind, source, refuses=delta.refusal)
            self._enqueue(part)
        if is_open := part.state is PartState.OPEN:
            self.output.append(self._encoder.piece(part, text))
        if self._keeps_text or not is_open or part.kind is PartKind.TOOL_CALL:
            part.pieces.append(text)
            self.kept += len(text)

    def conclude(self) -> None:
        """Judges the answer as a whole, and gives out what is left of it. Raises MalformedError."""
        parts = [*self.parts, *filter(None, [self._cut]), *self._queue]
        visible = [each for each in parts if each.kind is not PartKind.REASONING]
        if self._losses.names and not visible and self.ending.stop is Stop.END:
            lost = ", ".join(map(quoted, sorted(self._losses.names)))
            raise MalformedError(f"the answer has only {lost}, which cannot be translated")
        only_text = all(each.kind is PartKind.TEXT and not each.refuses for each in visible)
        if self._conformance.checks_text and only_text and self.ending.stop is Stop.END:
            # Earlier messages are commentary. Reasoning may have split the last one.
            final = [each for each in visible if each.source == visible[-1].source]
            text = self._conformance.text("".join(each.text for each in final))
            if len(final) == 1:
                final[0].pieces = [text]
        self._settle()

    def _settle(self) -> None:
        """Nothing more will come of the parts that are in line."""
        while self._queue:
            part = self._queue.popleft()
            is_call = part.kind is PartKind.TOOL_CALL
            if is_call and self.ending.stop.cut_short and _arguments(part) is None:
                self._cut = part if part.state is PartState.OPEN else self._cut
                self._queue.clear()
                return
            self._close(part)
        called = self._cut or any(each.kind is PartKind.TOOL_CALL for each in self.parts)
        if called and not self.ending.stop.cut_short:
            self.ending.stop, self.ending.sequence = Stop.CALLS, None

    def _keep(self, state: OpaqueState) -> None:
        part = None if state.index is None else self._latest.get(state.index)
        if part and part.state is not PartState.CLOSED:
            self._states[state.index] = state.native
        elif state.native:
            wrapped = opaque_state.wrap(self._owner, state.native)
            self._enqueue(
                OutputPart(PartKind.REASONING, None, wrapped_state=wrapped, complete=True)
            )

    def _enqueue(self, part: OutputPart) -> None:
        if part.source is not None:
            self._latest[part.source] = part
        self._queue.append(part)
        self._advance()

    def _advance(self) -> None:
        while self._queue:
            first, followed = self._queue[0], len(self._queue) > 1
            if not self._is_withheld(first):
                self._open(first)
            elif first.kind is PartKind.TEXT:
                return
            if not (first.complete or followed):
                return
            if first.kind is PartKind.TOOL_CALL and not self._is_whole(first):
                # No arguments at all may be a call that needs none, or one that was cut off.
                goes_on = first.complete and followed and self._queue[1].kind is PartKind.TOOL_CALL
                if first.pieces or not goes_on:
                    return
            self._close(self._queue.popleft())

    def _is_withheld(self, part: OutputPart) -> bool:
        if part.kind is PartKind.TEXT:
            return self._conformance.withholds_text
        return part.tool.kind is not ToolKind.FUNCTION or bool(part.tool.strict)

    def _is_whole(self, call: OutputPart) -> bool:
        so_far = call, len(call.pieces)
        if so_far != self._found_broken and _arguments(call) is not None:
            return True
        self._found_broken = so_far
        return False

    def _start(self) -> None:
        if not self._started:
            self._started = True
            self.output += self._encoder.start(self.ending.usage)

    def _open(self, part: OutputPart) -> None:
        if part.state is not PartState.QUEUED:
            return
        if self._cut:
            raise MalformedError("the answer went on after a tool call that was cut off")
        self._start()
        part.state, part.index = PartState.OPEN, len(self.parts)
        self.output += self._encoder.open(part)
        if part.pieces and part.tool.kind.streams:
            self.output.append(self._encoder.piece(part, part.text))

    def _close(self, part: OutputPart) -> None:
        if part.kind is PartKind.TOOL_CALL:
            self._check_call(part)
        elif part.kind is PartKind.REASONING and not part.wrapped_state:
            part.wrapped_state = opaque_state.wrap(self._owner, self._states.pop(part.source, {}))
        self._open(part)
        part.state = PartState.CLOSED
        self.parts.append(part)
        self.output += self._encoder.close(part)

    def _check_call(self, call: OutputPart) -> None:
        tool = call.tool
        if not call.text.strip():
            call.pieces = ["{}"]
            if call.state is PartState.OPEN:
                self.output.append(self._encoder.piece(call, "{}"))
        if tool.kind is ToolKind.CUSTOM:
            call.pieces = [_custom_input(call)]
        elif (arguments := _arguments(call)) is not None:
            if tool.kind is ToolKind.BUILTIN:
                arguments = builtin.known_arguments(tool.name, arguments)
                call.pieces = [json.dumps(arguments).decode()]
            self._conformance.call(tool, arguments)
        elif self._is_withheld(call) or not self._encoder.takes_broken_arguments:
            raise MalformedError("the model gave a tool arguments that are not a JSON object")


def _arguments(call: OutputPart) -> Json | None:
    return json.object_in(call.text)


def _custom_input(call: OutputPart) -> str:
    """Models that were trained on the real tool give its text under another key, or bare."""
    if not call.text.lstrip().startswith(("{", "[", '"')):
        return call.text
    arguments = _arguments(call) or json.object_in(f'{{"":{call.text}}}') or {}
    given = [value for value in arguments.values() if value is not None]
    text = given[0] if len(given) == 1 else arguments.get(CUSTOM_INPUT)
    if not isinstance(text, str):
        raise MalformedError("the model called a custom tool with no one text for its input")
    return text
