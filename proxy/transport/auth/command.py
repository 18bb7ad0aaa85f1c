"""A key that a program prints."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proxy.config.keys import clean_key
from proxy.transport.auth.cache import Credential, SignInError

_LONGEST_KEY = 64 * 1024


@dataclass(frozen=True)
class Command:
    """What it writes to stderr is never shown, since that may hold a secret."""

    words: tuple[str, ...]
    folder: Path
    ttl: float

    async def fetch(self, afresh: bool) -> Credential:
        try:
            return Credential(
                self.ttl, clean_key((await self._run()).decode("utf-8-sig", "replace"))
            )
        except OSError as error:
            raise SignInError(f"api_key_command cannot be run: {error.strerror}") from None
        except ValueError as error:
            why = str(error).partition(";")[0]
            raise SignInError(f"api_key_command must print only the key, but {why}") from None

    async def _run(self) -> bytes:
        process = await asyncio.create_subprocess_exec(
            *self.words,
            cwd=self.folder,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=DEVNULL,
            start_new_session=True,
        )
        assert process.stdout
        try:
            output = b""
            while more := await process.stdout.read(_LONGEST_KEY):
                if len(output := output + more) > _LONGEST_KEY:
                    raise ValueError(f"it printed over {_LONGEST_KEY} bytes")
            status = await process.wait()
        except BaseException:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
        if status:
            raise SignInError(f"api_key_command exited with {status}; run it by hand to see why")
        return output
