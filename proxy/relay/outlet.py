"""Where an answer goes: the writer, or what stands before it, such as the approval gate."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from proxy.core.stream import Frame, StreamEvent

Rest = Callable[[], Awaitable[None]]
"""What is left to do with some frames, because it takes a wait."""
Offer = Callable[[Sequence[Frame]], Rest | None]


class Outlet(Protocol):
    def offer(self, frames: Sequence[Frame]) -> Rest | None:
        """Takes a stream's next frames. Any rest must be awaited before more are offered.

        It may be called outside the request's tasks, in the callback that read the frames.
        """

    def withholds(self, frames: Sequence[Frame]) -> bool:
        """Whether an answer's first content, which is among these, would not go out at once."""

    async def answer(self, status: int, body: bytes, events: Sequence[StreamEvent]) -> None: ...


async def send(offer: Offer, frames: Sequence[Frame]) -> None:
    """Returns when there is room for more, which is how a slow client slows its provider down."""
    if rest := offer(frames):
        await rest()
