"""What a client has been sent: enough to tell what it may have acted on."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from proxy.core.secrets import mask
from proxy.core.stream import End, Finish, PartDelta, PartEnd, PartKind, PartStart, StreamEvent
from proxy.core.text import label
from proxy.core.turn import LONGEST_KEPT, CallStatus, Notes, ToolCallRecord
from proxy.formats import json
from proxy.formats.calls import SeenCall

INCOMPLETE = "[incomplete: the answer ended early]"
_KEPT_BYTES = 64 * 1024
_READ_BACK = _KEPT_BYTES + 16 * 1024
"""A secret is known by its beginning, which may lie before what is kept."""
_COST_OF_A_PIECE = 128
_TEXT = PartKind.TEXT  # Looking up a member is slow, for something done at every event.
_LONGEST_ARGUMENTS = 1024 * 1024
_BEGINNING = 2 * LONGEST_KEPT
"""More than is kept, since masking may shorten it."""
_MOST_KEPT_CALLS = 256


@dataclass(slots=True)
class _SentCall:
    id: str
    name: str
    arguments: list[str] = field(default_factory=list)
    size: int = 0
    closed: bool = False
    beginning: str = ""
    """Of its arguments, if those are kept."""

    def add(self, piece: str) -> None:
        self.size += len(piece)
        if self.size <= _LONGEST_ARGUMENTS:
            self.arguments.append(piece)
        else:  # Too long to keep checking, so it is assumed that it may have run.
            self.arguments, self.closed = [], True


class Transcript:
    def __init__(self, *, keep_text: bool, keep_arguments: str = "none") -> None:
        self.keep_arguments = keep_arguments
        """Whose, for history: `none`, `held` or `all`."""
        self._keep_text = keep_text
        self._text: list[str] = []
        self._unjoined = 0
        self._calls: dict[int, _SentCall] = {}
        self.held: list[SeenCall] = []
        """Calls that were kept back for approval. Those let out since are among the sent too."""
        self.begun = False
        """Whether a provider has begun a stream, even if nothing of it has been sent."""
        self.finished = False
        self.ended = False

    def add(self, events: Iterable[StreamEvent]) -> None:
        for event in events:
            if type(event) is PartDelta:
                if event.kind is _TEXT and self._keep_text:
                    self._text.append(event.text)
                    self._unjoined += len(event.text) + _COST_OF_A_PIECE
                    if self._unjoined > _KEPT_BYTES:
                        self._text, self._unjoined = [self._tail()], 0
                elif call := self._calls.get(event.index):
                    if call.size < _BEGINNING and self._keeps_sent():
                        call.beginning += event.text[: _BEGINNING - call.size]
                    call.add(event.text)
            elif type(event) is PartStart and event.kind is PartKind.TOOL_CALL:
                self._calls[event.index] = _SentCall(label(event.call_id), label(event.name))
                self.finished = False
            elif type(event) is PartEnd and (call := self._calls.get(event.index)):
                call.arguments, call.closed = [], True
            elif type(event) is Finish:
                self.finished = True
            elif type(event) is End:
                self.ended = True

    def partial_text(self, secrets: Collection[str] = ()) -> str | None:
        """For an answer that was cut short. Secrets are masked: these, and any that look it."""
        if not (self._keep_text and self.begun):
            return None
        text = self._tail().encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        text = mask(text, secrets).encode()[-_KEPT_BYTES:].decode(errors="ignore")
        return f"{text}\n{INCOMPLETE}" if text else INCOMPLETE

    def tool_calls(self) -> list[ToolCallRecord]:
        """A call may have run once it is closed or, as with opencode, once its arguments parse."""
        if not (self._calls or self.held):
            return []
        sent = [
            ToolCallRecord(
                call.id,
                call.name,
                CallStatus.DELIVERED
                if call.closed or json.is_whole("".join(call.arguments))
                else CallStatus.WITHHELD,
            )
            for call in self._calls.values()
        ]
        ids = {call.id for call in sent}
        kept_back = (call for call in self.held if label(call.id) not in ids)
        return sent + [
            ToolCallRecord(label(it.id), label(it.name), CallStatus.WITHHELD) for it in kept_back
        ]

    def note_calls(self, notes: Notes) -> None:
        """A call that was only looked at, and matched no rule, does not count as held."""
        held = {label(it.id): it for it in self.held if it.approval}
        notes.approvals = {call_id: it.approval for call_id, it in held.items()}
        notes.arguments = {it.id: it.beginning for it in self._calls.values() if it.beginning}
        if self.keep_arguments != "none":
            notes.arguments |= {call_id: it.text[:_BEGINNING] for call_id, it in held.items()}

    def _keeps_sent(self) -> bool:
        return self.keep_arguments == "all" and len(self._calls) <= _MOST_KEPT_CALLS

    def _tail(self) -> str:
        return "".join(self._text)[-_READ_BACK:]
