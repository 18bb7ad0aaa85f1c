"""History in PostgreSQL, which replicas share."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from proxy.config.history import PostgresUrl
from proxy.core.secrets import redact
from proxy.history import schema
from proxy.history.database import HistoryError, Row

_DEFAULTS = {"connect_timeout": 5, "application_name": "backstay", "client_encoding": "utf8"}
# A replica that freezes in its turn must not keep the others from writing.
_TAKE_TURN = f"""
    SELECT set_config('idle_in_transaction_session_timeout', '10s', true),
        pg_advisory_xact_lock({int.from_bytes(b"backstay")})
"""


class Postgres:
    def __init__(self, url: PostgresUrl) -> None:
        self._url, self._place = url, f"The history at {url}"
        with self._explained():
            options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url.whole)
            # A prepared plan could not tell a rare label from a common one.
            self._db = psycopg.connect(**options, autocommit=True, prepare_threshold=None)
        self._is_set_up = False

    @contextmanager
    def transaction(self, *, writing: bool) -> Iterator[None]:
        with self._explained():
            if not self._is_set_up:
                self._set_up()
            with self._db.transaction():
                self.run(
                    _TAKE_TURN if writing else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
                )
                if (version := self._version()) > schema.FORMAT:
                    raise schema.too_new(self._place, version)
                yield

    def run(self, statement: str, *values: object) -> list[Any]:
        cursor = self._db.execute(statement.replace("?", "%s"), values)
        return cursor.fetchall() if cursor.description else []

    def append(self, table: str, rows: Sequence[Row]) -> None:
        if rows:
            with self._db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)

    def is_over(self, size: int) -> bool:
        return False

    def scrub(self) -> None:
        """That is up to the server's vacuum."""

    def abort(self) -> None:
        """A cancel would need the server's help, and it may be the server that hangs."""
        with (
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(self._db.fileno())) as it,
        ):
            it.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._db.close()

    def _set_up(self) -> None:
        if self._is_empty() or self._version() < schema.FORMAT:
            with self._db.transaction():
                self.run(_TAKE_TURN)
                if self._is_empty():
                    self.run("CREATE TABLE history_format AS SELECT 0 AS format")
                for statement in schema.upgrade(self._version(), int64="BIGINT"):
                    self.run(statement)
                self.run("UPDATE history_format SET format = greatest(format, ?)", schema.FORMAT)
        self._is_set_up = True

    def _is_empty(self) -> bool:
        here = "schemaname = current_schema() AND tablename = 'history_format'"
        return not self.run(f"SELECT 1 FROM pg_tables WHERE {here}")

    def _version(self) -> int:
        return int(self.run("SELECT format FROM history_format")[0][0])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            said = redact(str(error), self._url.passwords).partition("\n")[0].rstrip(".")
            passes = isinstance(error, psycopg.OperationalError | psycopg.InternalError)
            lasting = isinstance(error, psycopg.errors.DiskFull) or not passes
            raise HistoryError(f"{self._place} cannot be used: {said}.", lasting=lasting) from None
