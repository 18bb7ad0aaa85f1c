"""What history needs of SQLite or PostgreSQL, and a connection that has a thread to itself."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any, Protocol, TypeVar

from msgspec import DecodeError

from proxy.core.sql import marks, parts
from proxy.deadlines import Deadline

T = TypeVar("T")
Row = Sequence[Any]


class HistoryError(Exception):
    """History cannot be read or written. The message is one line, fit for an operator."""

    def __init__(self, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting
        """Whether it will stay so until an operator steps in."""


class Database(Protocol):
    """Statements mark their parameters with `?`."""

    def transaction(self, *, writing: bool) -> AbstractContextManager[None]:
        """Writers take turns, whichever process they are in. Raises HistoryError."""

    def run(self, statement: str, *values: object) -> list[Any]: ...

    def append(self, table: str, rows: Sequence[Row]) -> None: ...

    def is_over(self, size: int) -> bool:
        """Whether it is a file, and holds more than this many bytes."""

    def scrub(self) -> None:
        """Once this transaction has ended, no copy of what was deleted stays in a file."""

    def abort(self) -> None:
        """From another thread, makes the statement that is running fail."""

    def close(self) -> None: ...


class Connection:
    """Opens when it is first needed, and again after an error."""

    def __init__(self, connect: Callable[[], Database], *, writing: bool, seconds: float) -> None:
        self._connect, self._writing, self._seconds = connect, writing, seconds
        self._thread = ThreadPoolExecutor(1, "history")
        self._turn = asyncio.Lock()
        self._db: Database | None = None

    async def transact(self, work: Callable[[Database], T]) -> T:
        """`work` may be run twice, since only using a connection shows that it has gone stale."""
        try:
            with Deadline(self._seconds):
                async with self._turn:
                    if self._db:
                        try:
                            return await self._in_thread(work)
                        except HistoryError as error:
                            if error.lasting:
                                raise
                    return await self._in_thread(work)
        except TimeoutError:
            raise HistoryError(f"History did not answer within {self._seconds:g} s.") from None

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._disconnect))
        self._thread.shutdown()

    async def _in_thread(self, work: Callable[[Database], T]) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(self._transact, work))
        except asyncio.CancelledError:
            if db := self._db:
                db.abort()
            raise

    def _transact(self, work: Callable[[Database], T]) -> T:
        self._db = self._db or self._connect()
        try:
            with self._db.transaction(writing=self._writing):
                return work(self._db)
        except HistoryError:
            self._disconnect()
            raise
        except DecodeError:
            raise HistoryError("A record in the history is damaged.", lasting=True) from None

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close()


def insert(db: Database, table: str, rows: Sequence[Row], on_conflict: str = "") -> None:
    """Many rows to a statement, since each takes the interpreter from the event loop and back."""
    for part in parts(rows):
        values = ", ".join([marks(part[0])] * len(part))
        db.run(f"INSERT INTO {table} VALUES {values} {on_conflict}", *chain.from_iterable(part))
