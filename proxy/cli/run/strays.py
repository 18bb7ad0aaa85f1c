"""Finding a Codex that a script started by its path or by `npx`, where no option reaches it."""

from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import psutil  # type: ignore[import-untyped]

from proxy.cli.output import warn
from proxy.cli.run.agents import CODEX_PROVIDER


class Strays:
    def __init__(self, *, is_capped: bool) -> None:
        self._is_capped, self._has_told = is_capped, False

    def look(self) -> None:
        """No cap can count what they spend, so under one they are ended."""
        for each in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, OSError):
                if _is_stray(each.cmdline()):
                    if self._is_capped:
                        each.terminate()
                    self._tell()

    def _tell(self) -> None:
        if not self._has_told:
            self._has_told = True
            so = "It is ended, to keep the cap" if self._is_capped else "Nothing guards it"
            warn(f"A Codex is going round the proxy. {so}. Start it as plain `codex`, by the PATH.")


def _is_stray(words: list[str]) -> bool:
    """Only `codex exec`, since Codex also starts itself as a helper, with no options."""
    own = [*takewhile(lambda word: word != "--", words)]
    is_exec = "exec" in own[1:] and Path(own[0]).name == "codex"
    return is_exec and f'model_provider="{CODEX_PROVIDER}"' not in own
