"""Running the agent's command as though a shell had, and passing signals on to it."""

import os
import signal
import sys
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from subprocess import PIPE, Popen, TimeoutExpired
from typing import NoReturn

from proxy.cli.run import warden
from proxy.cli.run.strays import Strays
from proxy.core.runs import Exit

_POLL_SECONDS = 0.05
_LOOK_SECONDS = 1.0
_ASK_SECONDS = 5.0
_REFUSED_SECONDS = 15.0
_INTERRUPTING = ("SIGINT", "SIGQUIT", *warden.ENDING)
_HANDLED_SECONDS = 15.0
"""An agent that lives this long after Ctrl-C has dealt with it."""


class Command:
    """From its making, signals no longer end this process."""

    def __init__(self) -> None:
        self._signals: list[int] = []
        self._interrupt: tuple[str, float] | None = None
        self._had_ctrl_c = False
        for name in warden.PASSED_ON:
            if name != "SIGHUP" or signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup
                signal.signal(signal.Signals[name], lambda number, _: self._signals.append(number))

    def run(
        self,
        words: Sequence[str],
        variables: Mapping[str, str],
        is_refused: Callable[[], bool],
        strays: Strays,
    ) -> Exit:
        """Returns when no process of it is left. One that outstays its refusal is ended."""
        arguments = [sys.executable, "-P", warden.__file__, str(os.getpid()), *words]
        witness = _Witness()
        child = Popen(arguments, env=variables, close_fds=False, process_group=0)
        asked_at = looked_at = welcome_at = time.monotonic()
        while child.poll() is None:
            with suppress(TimeoutExpired):
                child.wait(_POLL_SECONDS)
            while self._signals:
                self._pass_on(signal.Signals(self._signals.pop(0)), child, witness)
            if (now := time.monotonic()) - looked_at > _LOOK_SECONDS:
                looked_at = now
                strays.look()
            if now - asked_at > _ASK_SECONDS:
                asked_at = now
                if _has_taken_the_terminal() or not is_refused():
                    welcome_at = now
                elif now - welcome_at > _REFUSED_SECONDS:
                    child.terminate()
        witness.close()
        code = child.returncode if child.returncode >= 0 else 128 - child.returncode
        return Exit(code, self._interruption(code))

    def exit(self, code: int) -> NoReturn:
        if self._had_ctrl_c and code == 128 + signal.SIGINT:
            # A shell gives up its loop or script only for a command that died of the signal.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # One too many must not replace the code.
        sys.exit(code)

    def _pass_on(self, number: signal.Signals, child: Popen[bytes], witness: "_Witness") -> None:
        if number.name in _INTERRUPTING:
            self._interrupt = number.name, time.monotonic()
        was_for_group = witness.was_signalled()
        self._had_ctrl_c |= was_for_group and number == signal.SIGINT
        reached_agent = was_for_group and child.poll() is None and warden.has_begun(child.pid)
        # Agents take a second Ctrl-C as an order to quit at once.
        if not reached_agent or number.name in warden.ENDING:
            child.send_signal(number)

    def _interruption(self, code: int) -> str | None:
        name, at = self._interrupt or ("", 0)
        if name in warden.ENDING or (name and time.monotonic() - at < _HANDLED_SECONDS):
            return name
        return next((it for it in _INTERRUPTING if code == 128 + signal.Signals[it]), None)


class _Witness:
    """Tells a signal for the whole group, such as Ctrl-C, from one for us alone, by dying of it."""

    def __init__(self) -> None:
        self._cat = Popen(["/bin/cat"], stdin=PIPE, stdout=PIPE, bufsize=0)

    def was_signalled(self) -> bool:
        with suppress(BrokenPipeError):
            assert self._cat.stdin and self._cat.stdout
            if self._cat.stdin.write(b".") and self._cat.stdout.read(1):
                return False
        self.close()
        self._cat = _Witness()._cat
        return True

    def close(self) -> None:
        self._cat.communicate()


def _has_taken_the_terminal() -> bool:
    """An interactive agent reads key by key, and its user may yet raise the cap."""
    with suppress(OSError, termios.error):
        in_front = os.tcgetpgrp(0) == os.getpgrp()
        return in_front and not termios.tcgetattr(0)[3] & termios.ICANON
    return False
