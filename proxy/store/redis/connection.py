"""Connecting to the right server, pipelining steps to it, and putting its failures into words."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn

from redis import exceptions
from redis.asyncio import Connection, SSLConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, ResponseError

from proxy.config.state import RedisUrl
from proxy.store.redis.script import FORMAT, FORMAT_KEY, SOURCE

_MOVED = re.compile(r"(?:MOVED )?\d+ (\S*):(\d+)")
Command = tuple[bytes, ...]
OnReply = Callable[[Any], None]

REPLY_TIMEOUT = 1.0
"""A server that owes a reply and says nothing for this long is down."""

_CHECKS = 5
_MOST_CHECKS_BEHIND = 3 * _CHECKS
"""A server that answers, but more slowly than it is asked, is down too."""


@asynccontextmanager
async def connected(url: RedisUrl, host: str, port: int) -> AsyncIterator[Connection]:
    settings = {
        "host": host,
        "port": port,
        "db": url.database,
        "username": url.username,
        "password": url.password,
        "protocol": 2,
        "decode_responses": True,
        "socket_timeout": None,  # The pipeline times whole steps.
        "retry": Retry(NoBackoff(), 0),
    }
    if url.tls:
        settings |= {"ssl_ca_certs": url.ca_file, "ssl_check_hostname": True}
    connection = (SSLConnection if url.tls else Connection)(**settings)  # type: ignore[arg-type]
    try:
        await connection.connect()  # type: ignore[no-untyped-call]
        yield connection
    finally:
        await connection.disconnect(nowait=True)


async def locate(url: RedisUrl) -> tuple[str, int]:
    """All keys share a slot, so any node of a cluster can name the one node that is needed."""
    async with connected(url, url.host, url.port) as connection:
        try:
            await ask(connection, "GET", FORMAT_KEY)
        except exceptions.ResponseError as error:
            if moved := _MOVED.fullmatch(str(error)):
                return moved[1] or url.host, int(moved[2])
            raise
    return url.host, url.port


async def ask(connection: Connection, *command: str | bytes | int) -> object:
    await connection.send_command(*command)
    return await connection.read_response()


async def may_evict_anything(connection: Connection) -> bool:
    with suppress(exceptions.ResponseError):  # Its user may not be allowed to ask.
        info = str(await ask(connection, "INFO", "memory")).split()
        return "maxmemory:0" not in info and any("policy:allkeys" in each for each in info)
    return False


def explain(url: RedisUrl, error: BaseException) -> str:
    text = str(error).rstrip(".")
    if isinstance(error, TimeoutError):
        problem = "is not responding"
    elif isinstance(error, exceptions.AuthenticationError):
        problem = "refused the user name or password in `state`"
    elif text.startswith("NEWER"):
        problem = (
            f"holds state from a newer backstay (this one reads format {FORMAT}); "
            "upgrade, or set `state` to another database"
        )
    elif text.startswith(("LOST", "EARLY")):
        problem = "has lost data"
    elif url.password and url.password in text:
        problem = f"cannot be used ({type(error).__name__})"
    else:
        problem = f"cannot be used: {text}"
    return f"Redis at {url} {problem}."


class Pipeline:
    """One connection on which steps go out in order, none waiting for the reply to another."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unsent: list[Command] = []
        self._awaited: deque[tuple[Command, OnReply, int]] = deque()
        """Each with the number of the check before it was sent."""
        self._to_resend: list[tuple[Command, OnReply]] = []
        """The steps that did not run, while the script is being loaded again."""
        self._held: list[tuple[Command, OnReply]] = []
        """Those that must not overtake them."""
        self._due = asyncio.Event()
        self._checks = self._silent_checks = 0

    def send(self, command: Command, on_reply: OnReply) -> None:
        if self._to_resend:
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
                self._reload_script(error)
            else:
                _, on_reply, _ = self._awaited.popleft()
                on_reply(reply)
            self._silent_checks = 0

    async def watch(self) -> NoReturn:
        """Counts checks and not seconds, so that a stall of this process is not blamed on Redis."""
        while self._silent_checks <= _CHECKS and self._checks_behind() <= _MOST_CHECKS_BEHIND:
            await asyncio.sleep(REPLY_TIMEOUT / _CHECKS)
            self._checks += 1
            self._silent_checks += bool(self._awaited)
        raise TimeoutError

    def _reload_script(self, error: ResponseError) -> None:
        """A server forgets its scripts at a flush or a failover. Any other error is raised."""
        command, on_reply, _ = self._awaited.popleft()
        # Another replica has loaded it meanwhile, and the script keeps the steps in order.
        early = self._to_resend and str(error).startswith("EARLY")
        if not (early or isinstance(error, NoScriptError)):
            raise error
        if not self._to_resend:
            self.send((b"SCRIPT", b"LOAD", SOURCE.encode()), self._send_again)
        self._to_resend.append((command, on_reply))

    def _send_again(self, _: object) -> None:
        waiting, self._to_resend, self._held = self._to_resend + self._held, [], []
        for command, on_reply in waiting:
            self.send(command, on_reply)

    def _checks_behind(self) -> int:
        return self._checks - self._awaited[0][-1] if self._awaited else 0


def _packed(command: Command) -> bytes:
    """redis-py's own packing costs more than all else that a step does in this process."""
    words = [b"$%d\r\n%b\r\n" % (len(word), word) for word in command]
    return b"*%d\r\n%b" % (len(words), b"".join(words))
