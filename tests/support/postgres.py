"""PostgreSQL as a child process, on a free loopback port."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psutil
import psycopg

from tests.support.programs import require
from tests.support.servers import free_port

PASSWORD = "the-postgres-password"


class PostgresServer:
    """It refuses to run as root, so root starts it as nobody, in a folder that nobody can reach."""

    def __enter__(self):
        in_debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = Path(in_debian[-1] if in_debian else require("initdb")).parent
        self._user = "nobody" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="backstay-postgres-"))
        self._port, self._numbers = free_port(), count()
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        signing_in = ("--username=backstay", "--pwfile=password", "--auth=password")
        self._run("initdb", *signing_in, "--encoding=UTF8", "--no-locale", "--no-sync")
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def renew(self):
        self.start()
        self.url = self._url_of("postgres")
        self.ask(f"CREATE DATABASE {(name := f'test{next(self._numbers)}')}")
        self.url = self._url_of(name)

    def ask(self, statement):
        with psycopg.connect(self.url, autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def start(self):
        if not self._pid_file.exists():
            options = f"-h 127.0.0.1 -p {self._port} -k '' -F"
            self._run("pg_ctl", "start", "--log=log", "--options", options)

    def stop(self):
        if self._pid_file.exists():
            self._run("pg_ctl", "stop", "--mode=fast")

    @contextmanager
    def frozen(self):
        server = psutil.Process(int(self._pid_file.read_text().split()[0]))
        server.send_signal(signal.SIGSTOP)
        for each in (children := server.children()):
            each.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for each in (*children, server):
                each.send_signal(signal.SIGCONT)

    @property
    def _pid_file(self):
        return self._folder / "data/postmaster.pid"

    def _url_of(self, database):
        return f"postgresql://backstay:{PASSWORD}@127.0.0.1:{self._port}/{database}"

    def _run(self, program, *arguments):
        command = (self._programs / program, "--pgdata=data", *arguments)
        done = subprocess.run(
            command, cwd=self._folder, env={}, user=self._user, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
