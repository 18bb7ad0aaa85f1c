"""Programs that some tests need and pip cannot install."""

import os
import shutil
import subprocess

import pytest


def require(name):
    """The program's path. Without it the test is skipped, except in CI, where it fails."""
    if path := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return path
    reason = f"{name} is not on the PATH"
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI may skip nothing", pytrace=False)
    pytest.skip(reason)


def promtool(*arguments, stdin=b""):
    done = subprocess.run([require("promtool"), *arguments], input=stdin, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()
