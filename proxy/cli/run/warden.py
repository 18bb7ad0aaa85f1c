"""The agent's parent, which ends all that the agent started once it or `backstay run` has ended.

It is a process of its own, in a group of its own, so that it outlives `kill -9` of either. It is
run as a script, and so imports nothing of backstay's.
"""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from subprocess import Popen

import psutil  # type: ignore[import-untyped]

PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
ENDING = ("SIGTERM", "SIGHUP")
"""After these the agent has only so long."""

_MARK = "BACKSTAY_WARDEN"
_AGENTS_GRACE, _OTHERS_GRACE, _POLL_SECONDS = 10.0, 3.0, 0.05
_PR_SET_CHILD_SUBREAPER = 36


def main(parent: int, command: list[str]) -> int:
    """The agent's exit code, as a shell gives it."""
    signals: list[int] = []
    for name in PASSED_ON:
        if signal.getsignal(number := signal.Signals[name]) is not signal.SIG_IGN:
            signal.signal(number, lambda number, _: signals.append(number))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        # In the group that the shell made, so that it has the terminal as it would alone.
        agent = Popen(command, env=_marked(), close_fds=False, process_group=os.getpgid(parent))
    except OSError as error:
        with suppress(OSError):
            os.write(2, f"Cannot run {command[0]!r}: {error.strerror}.\n".encode())
        return 126
    try:
        return _wait(agent.pid, signals, is_wanted=lambda: os.getppid() == parent)
    finally:
        _end_the_rest()


def has_begun(pid: int) -> bool:
    """Whether this warden has started its agent."""
    return bool(psutil.Process(pid).children())


def _marked() -> dict[str, str]:
    return {**os.environ, _MARK: str(os.getpid())}


def _wait(agent: int, signals: list[int], is_wanted: Callable[[], bool]) -> int:
    deadline = float("inf")
    while is_wanted() and time.monotonic() < deadline:
        child, status = os.waitpid(-1, os.WNOHANG)  # Adopted orphans end here too.
        if child == agent:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        if signals:
            os.kill(agent, number := signals.pop(0))
            if signal.Signals(number).name in ENDING:
                deadline = min(deadline, time.monotonic() + _AGENTS_GRACE)
        elif not child:
            time.sleep(_POLL_SECONDS)
    return 128 + signal.SIGKILL


def _end_the_rest() -> None:
    """Twice with force, since a process may start another as it ends."""
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        if not (left := _started()):
            return
        for each in left:
            with suppress(psutil.Error):
                each.send_signal(number)
        psutil.wait_procs(left, _OTHERS_GRACE)


def _started() -> set[psutil.Process]:
    """Only Linux hands orphans to us. Elsewhere they are known by the mark that they inherit."""
    found = set(psutil.Process().children(recursive=True))
    if sys.platform != "linux":
        for each in psutil.process_iter(["environ"]):
            if (each.info["environ"] or {}).get(_MARK) == str(os.getpid()):
                found.add(each)
    return found


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
