"""PostgreSQL with a new database for each test."""

from itertools import count

import psycopg

from bench.databases import Postgres, find_initdb
from tests.support.programs import require


class PostgresServer(Postgres):
    def __init__(self):
        require(find_initdb() or "initdb")
        super().__init__()
        self._numbers = count()

    def renew(self):
        self.start()
        self.url = self.url_of("postgres")
        self.ask(f"CREATE DATABASE {(name := f'test{next(self._numbers)}')}")
        self.url = self.url_of(name)

    def ask(self, statement):
        with psycopg.connect(self.url, autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else []
