"""Accepts each connection, and deals it to the workers in turn.

Workers that accepted for themselves would get very unequal shares, and with a socket each, the
connections of one that is being replaced would wait for it.
"""

import asyncio
import math
import socket
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from proxy.server.workers.calls import Word

_MOST_UNTAKEN = 64
_STALLED_SECONDS = 0.5
_RETRY_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class _Arrival:
    port: Word
    connection: socket.socket
    at: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class Hand:
    """One worker's end of the deal."""

    line: socket.socket
    draining: bool = False
    untaken: deque[_Arrival] = field(default_factory=deque)
    """Kept until the worker has them, so that another can have them if it dies first."""
    dealt_at: dict[Word, float] = field(default_factory=dict)
    pong: asyncio.Event = field(default_factory=asyncio.Event)
    _pinged_at: float = math.inf

    def say(self, word: Word) -> None:
        self.line.send(bytes([word]))

    async def ping(self) -> None:
        """Returns when the worker's loop has answered. Raises OSError if it could not be asked."""
        self.pong.clear()
        self.say(Word.PING)
        self._pinged_at = time.monotonic()
        await self.pong.wait()
        self._pinged_at = math.inf

    def turn(self, port: Word) -> tuple[bool, bool, float]:
        """The least goes first."""
        since = min(self._pinged_at, self.untaken[0].at if self.untaken else math.inf)
        stalled = time.monotonic() - since > _STALLED_SECONDS
        return stalled, self.draining, self.dealt_at.get(port, 0)


class Dealer:
    def __init__(self, listeners: Mapping[socket.socket, Word]) -> None:
        self._listeners = listeners
        self._loop = asyncio.get_running_loop()
        self._hands: list[Hand] = []
        self._waiting: deque[_Arrival] = deque()
        self._open = self._accepting = False
        for listener in listeners:
            listener.setblocking(False)

    def open(self) -> None:
        """Not before all have joined, or the first would get every client that was waiting."""
        self._open = True
        self._deal()

    def join(self, hand: Hand) -> None:
        self._hands.append(hand)
        self._deal()

    def taken(self, hand: Hand) -> None:
        hand.untaken.popleft().connection.close()
        self._deal()

    def leave(self, hand: Hand) -> None:
        with suppress(ValueError):  # It was never ready.
            self._hands.remove(hand)
        self._waiting += hand.untaken
        self._deal()

    def _accept(self, listener: socket.socket) -> None:
        try:
            self._waiting.append(_Arrival(self._listeners[listener], listener.accept()[0]))
        except (BlockingIOError, ConnectionError):
            return
        except OSError:  # It is out of descriptors.
            self._set_accepting(False)
            self._loop.call_later(_RETRY_SECONDS, self._deal)
        else:
            self._deal()

    def _deal(self) -> None:
        hands = [hand for hand in self._hands if len(hand.untaken) < _MOST_UNTAKEN]
        while hands and self._waiting:
            port, connection = self._waiting[0].port, self._waiting[0].connection
            hand = min(hands, key=lambda each: each.turn(port))
            try:
                socket.send_fds(hand.line, [bytes([port])], [connection.fileno()])
            except OSError:  # It has just died.
                hands.remove(hand)
                continue
            hand.untaken.append(self._waiting.popleft())
            hand.dealt_at[port] = time.monotonic()
            if len(hand.untaken) == _MOST_UNTAKEN:
                hands.remove(hand)
        # While no worker can take one, connections wait in the system's queue.
        self._set_accepting(self._open and bool(hands))

    def _set_accepting(self, accepting: bool) -> None:
        if accepting != self._accepting:
            self._accepting = accepting
            for listener in self._listeners:
                if accepting:
                    self._loop.add_reader(listener, self._accept, listener)
                else:
                    self._loop.remove_reader(listener)
