"""One connection on which steps go out in order, none waiting for the reply to another."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, NoReturn

from redis.asyncio import Connection
from redis.exceptions import NoScriptError, ResponseError

from proxy.store.redis import script

Command = tuple[bytes, ...]
OnReply = Callable[[Any], None]

PATIENCE = 1.0
"""A server that owes a reply and says nothing for this long is down."""

_CHECKS = 5
_MOST_CHECKS_BEHIND = 3 * _CHECKS
"""A server that answers, but more slowly than it is asked, is down too."""


class Wire:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unsent: list[Command] = []
        self._awaited: deque[tuple[Command, OnReply, int]] = deque()
        """Each with the number of the check before it was sent."""
        self._turned_back: list[tuple[Command, OnReply]] = []
        """The steps that did not run, while the script is being loaded again."""
        self._held: list[tuple[Command, OnReply]] = []
        """Those that must not overtake them."""
        self._due = asyncio.Event()
        self._checks = self._silent_checks = 0

    def send(self, command: Command, on_reply: OnReply) -> None:
        if self._turned_back:
            self._held.append((command, on_reply))
            return
        self._unsent.append(command)
        self._awaited.append((command, on_reply, self._checks))
        self._due.set()

    async def write(self) -> NoReturn:
        while True:
            await self._due.wait()
            self._due.clear()
            commands, self._unsent = self._unsent, []
            if not self._connection.is_connected:  # Else redis-py would connect again, unseen.
                raise ConnectionError("the connection is closed")
            packed = b"".join(map(_packed, commands))
            await self._connection.send_packed_command(packed, check_health=False)

    async def read(self) -> NoReturn:
        while True:
            try:
                reply = await self._connection.read_response()
            except ResponseError as error:
                self._turn_back(error)
            else:
                _, on_reply, _ = self._awaited.popleft()
                on_reply(reply)
            self._silent_checks = 0

    async def watch(self) -> NoReturn:
        """Counts checks and not seconds, so that a stall of this process is not blamed on Redis."""
        while self._silent_checks <= _CHECKS and self._checks_behind() <= _MOST_CHECKS_BEHIND:
            await asyncio.sleep(PATIENCE / _CHECKS)
            self._checks += 1
            self._silent_checks += bool(self._awaited)
        raise TimeoutError

    def _turn_back(self, error: ResponseError) -> None:
        """A server forgets its scripts at a flush or a failover. Any other error is raised."""
        command, on_reply, _ = self._awaited.popleft()
        # Another replica has loaded it meanwhile, and the script keeps the steps in order.
        early = self._turned_back and str(error).startswith("EARLY")
        if not (early or isinstance(error, NoScriptError)):
            raise error
        if not self._turned_back:
            self.send((b"SCRIPT", b"LOAD", script.SOURCE.encode()), self._send_again)
        self._turned_back.append((command, on_reply))

    def _send_again(self, _: object) -> None:
        waiting, self._turned_back, self._held = self._turned_back + self._held, [], []
        for command, on_reply in waiting:
            self.send(command, on_reply)

    def _checks_behind(self) -> int:
        return self._checks - self._awaited[0][-1] if self._awaited else 0


def _packed(command: Command) -> bytes:
    """redis-py's own packing costs more than all else that a step does in this process."""
    words = [b"$%d\r\n%b\r\n" % (len(word), word) for word in command]
    return b"*%d\r\n%b" % (len(words), b"".join(words))
