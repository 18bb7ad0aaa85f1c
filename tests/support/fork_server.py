"""Imports backstay once, then forks a `python -m proxy` for each order on its standard input.

An order comes with four pipes: the command's three streams, and one for its pid and exit status.
"""

import gc
import json
import os
import runpy
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module

# What every `backstay serve` imports. An optional library is left for the child to find.
PRELOADED = ("proxy.cli", "proxy.app", "proxy.server.runtime", "uvloop")


def next_order():
    """Returns only in a child, once for each order."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that none is left a zombie.
    with socket.socket(fileno=os.dup(0)) as orders, orders.makefile("rb", 0) as lines:
        while True:
            _, pipes, *_ = socket.recv_fds(orders, 1, 4)
            if not pipes:
                sys.exit()
            order = lines.readline()
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return json.loads(order), pipes
            for pipe in pipes:
                os.close(pipe)


def fork_and_report(streams, report):
    """Returns only in the child. The parent stays to tell the test how it ended."""
    if pid := os.fork():
        for stream in streams:
            os.close(stream)
        with suppress(BrokenPipeError):
            os.write(report, b"%d\n" % pid)
            os.write(report, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.close(report)


def become(streams, arguments, cwd, env):
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.path.insert(0, cwd)
    sys.argv[1:], sys.orig_argv[1:] = arguments, ["-m", "proxy", *arguments]
    runpy.run_module("proxy", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    with suppress(Exception):  # The child meets it again, where a test shows it.
        for name in PRELOADED:
            import_module(name)
    gc.freeze()
    order, (*streams, report) = next_order()
    fork_and_report(streams, report)
    become(streams, **order)
