"""Connecting to the right server, and putting its failures into words."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from redis import exceptions
from redis.asyncio import Connection, SSLConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from proxy.config.state import RedisUrl
from proxy.store.redis.script import FORMAT, FORMAT_KEY

_MOVED = re.compile(r"(?:MOVED )?\d+ (\S*):(\d+)")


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
        "socket_timeout": None,  # The link times whole steps.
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
