"""What goes into an env or credential file is secret, whether or not it looks like a secret."""

import re

from proxy.core.approval import Approval
from proxy.core.secrets import REDACTED

_SECRET_FILES = frozenset({"env-file", "credential-file"})
# The files preset's headline, or the line of a script that opens a here-document or a here-string.
_BEFORE_CONTENTS = re.compile(
    r"""\A(?:# )?(?:write|edit|delete|move|patch) .*+|<<(?!<).*+|@["'](?=\r?\n)"""
)
_VALUE = re.compile(r"""(?<=\w=)(?:"[^"\n]*+"|'[^'\n]*+'|(?:\\.|[^\s"'>\\])++)""")


def without_contents(approval: Approval) -> str:
    """Its command, less what it would write to such a file."""
    command = approval.command
    if _SECRET_FILES.isdisjoint(approval.rules):
        return command
    if (found := _BEFORE_CONTENTS.search(command)) and found.end() < len(command):
        command = f"{command[: found.end()]} {REDACTED}"
    return _VALUE.sub(REDACTED, command)
