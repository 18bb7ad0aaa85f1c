"""A conversation, gathered from a request of any format."""

from collections.abc import Iterable

from proxy.core.prompt import Call, Content, Message, Part, Result, Role
from proxy.formats.conversion.unfit import UnfitError, quoted


class History:
    """Gathers a conversation in order, and gives each call its result."""

    def __init__(self) -> None:
        self.system: list[str] = []
        self.has_media = False
        self._messages: list[Message] = []
        self._role: Role | None = None
        self._open: dict[str, Call] = {}

    def add(self, role: Role, part: Part) -> None:
        if role == self._role:
            self._messages[-1].parts.append(part)
        elif role == "system" and not self._messages and isinstance(part, str):
            self.system.append(part)
        else:
            self._messages.append(Message(role, [part]))
            self._role = role

    def say(self, role: Role, content: Iterable[Content]) -> None:
        for part in content:
            if not isinstance(part, str):
                if role != "user":
                    raise UnfitError(f"an image or a file from the {role} cannot be translated")
                self.has_media = True
            if part:
                self.add(role, part)

    def call(self, call: Call) -> None:
        if call.id in self._open:
            raise UnfitError(f"two tool calls in the history have the id {quoted(call.id)}")
        self._open[call.id] = call
        self.add("assistant", call)

    def answer(self, call_id: str, result: Result, failed: bool = False) -> None:
        if (call := self._open.pop(call_id, None)) is None:
            raise UnfitError(f"the tool result for {quoted(call_id)} follows no such call")
        call.result, call.failed = result, failed
        for part in result if isinstance(result, list) else ():
            if not isinstance(part, str):
                self.has_media = True
        if self._role == "assistant":
            self._role = None

    def restart(self, summary: str) -> None:
        """The summary takes the place of all that was said before."""
        self._messages, self._role, self._open = [], None, {}
        self.add("user", f"A summary of the conversation so far:\n\n{summary}")

    def messages(self) -> list[Message]:
        if self._open:
            raise UnfitError(f"the tool call {quoted(next(iter(self._open)))} has no result")
        if not (self._messages or self.system):
            raise UnfitError("the request has no messages")
        return self._messages
