"""PostgreSQL and Redis as child processes that can be lost, on free loopback ports."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil  # type: ignore[import-untyped]

from bench.errors import BenchError
from bench.process import free_port

PASSWORD = "the-postgres-password"


@contextmanager
def paused(*processes: psutil.Process) -> Iterator[None]:
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            each.suspend()
    try:
        yield
    finally:
        for each in processes:
            with suppress(psutil.NoSuchProcess):
                each.resume()


def find_initdb() -> str | None:
    in_debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return str(in_debian[-1]) if in_debian else shutil.which("initdb")


class Postgres:
    """It refuses to run as root, so root starts it as nobody, in a folder that nobody can reach."""

    def __init__(self, certificate: bytes = b"") -> None:
        """With a certificate and its key, in PEM, it offers TLS."""
        if not (initdb := find_initdb()):
            raise BenchError("PostgreSQL is not installed")
        self._programs, self._certificate = Path(initdb).parent, certificate
        self._user = "nobody" if os.geteuid() == 0 else None
        self._port = free_port()

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="backstay-postgres-"))
        for name, secret in (("password", PASSWORD.encode()), ("tls.pem", self._certificate)):
            (self._folder / name).touch(0o600)
            (self._folder / name).write_bytes(secret)
        if self._user:
            for path in (self._folder, *self._folder.iterdir()):
                shutil.chown(path, self._user)
        signing_in = ("--username=backstay", "--pwfile=password", "--auth=password")
        self._run("initdb", *signing_in, "--encoding=UTF8", "--no-locale", "--no-sync")
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    def url_of(self, database: str) -> str:
        return f"postgresql://backstay:{PASSWORD}@127.0.0.1:{self._port}/{database}"

    def start(self) -> None:
        if not self._pid_file.exists():
            options = f"-h 127.0.0.1 -p {self._port} -k '' -F"
            if self._certificate:
                options += " -l -c ssl_cert_file=../tls.pem -c ssl_key_file=../tls.pem"
            self._run("pg_ctl", "start", "--log=log", "--options", options)

    def stop(self, mode: str = "fast") -> None:
        if self._pid_file.exists():
            self._run("pg_ctl", "stop", f"--mode={mode}")

    def kill(self) -> None:
        """A crash, from which it recovers at its next start."""
        self.stop("immediate")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        server = psutil.Process(int(self._pid_file.read_text().split()[0]))
        with paused(server), paused(*server.children()):
            yield

    @property
    def _pid_file(self) -> Path:
        return self._folder / "data/postmaster.pid"

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self._programs / program), "--pgdata=data", *arguments]
        done = subprocess.run(
            command, cwd=self._folder, env={}, user=self._user, capture_output=True, text=True
        )
        if done.returncode:
            raise BenchError(done.stdout + done.stderr)


class Redis:
    """It speaks only TLS, and keeps what it has acknowledged through a kill."""

    def __init__(self, folder: Path, certificate: Path) -> None:
        if not (program := shutil.which("redis-server")):
            raise BenchError("redis-server is not installed")
        self._port = free_port()
        self.url = f"rediss://127.0.0.1:{self._port}/0"
        self._command = (
            *(program, "--bind", "127.0.0.1", "--port", "0", "--tls-port", str(self._port)),
            *("--tls-cert-file", certificate, "--tls-key-file", certificate),
            *("--tls-auth-clients", "no", "--dir", folder, "--save", ""),
            *("--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-min-size", "8mb"),
        )
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        self._process = subprocess.Popen(
            self._command, env={}, stdout=subprocess.DEVNULL, start_new_session=True
        )
        while self._process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.05)
        raise BenchError("redis-server did not start")

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def frozen(self) -> AbstractContextManager[None]:
        assert self._process
        return paused(psutil.Process(self._process.pid))
