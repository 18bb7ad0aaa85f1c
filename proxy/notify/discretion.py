"""What a message leaves out of a command, besides the secrets that are known by value or form."""

import re

from proxy.core.approval import Approval
from proxy.core.secrets import REDACTED

_SECRET_FILES = frozenset({"env-file", "credential-file"})
# The files preset's headline, or the line of a script that opens a here-document or a here-string.
_BEFORE_CONTENTS = re.compile(
    r"""\A(?:# )?(?:write|edit|delete|move|patch) .*+|<<(?!<).*+|@["'](?=\r?\n)"""
)
_VALUE = re.compile(r"""(?<=\w=)(?:"[^"\n]*+"|'[^'\n]*+'|(?:\\.|[^\s"'>\\])++)""")
# As keys with no prefix are. Paths have slashes too, so with them it takes base64 as long as AWS's.
_MAY_BE_RANDOM = re.compile(
    r"(?<![\w+/.-])[A-Za-z0-9+/]{40,}+(?![\w.-])|(?<![\w+-])[\w+-]{20,}+", re.ASCII
)
_LONG_HEX = re.compile(r"[0-9a-fA-F]{32,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_SEPARATOR = re.compile(r"[+/_-]")
# Random text changes between words, capitals and digits sooner than this many characters.
_RANDOM_PIECE, _RANDOM_PIECE_IN_ONE_CASE = 3.2, 4.6


def without_contents(approval: Approval) -> str:
    """Its command, less what it would write to an env or credential file."""
    command = approval.command
    if _SECRET_FILES.isdisjoint(approval.rules):
        return command
    if (found := _BEFORE_CONTENTS.search(command)) and found.end() < len(command):
        command = f"{command[: found.end()]} {REDACTED}"
    return _VALUE.sub(REDACTED, command)


def without_random(text: str) -> str:
    """A commit's hash goes too, since many keys look no different."""
    text = _MAY_BE_RANDOM.sub(lambda it: REDACTED if _looks_random(it[0]) else it[0], text)
    return _LONG_HEX.sub(REDACTED, text)


def _looks_random(word: str) -> bool:
    plain = _SEPARATOR.sub("", word)
    if len(plain) < 0.8 * len(word) or _LONG_HEX.fullmatch(plain):  # A path, or a UUID.
        return False
    one_case = word == plain and (word.islower() or word.isupper())
    piece = _RANDOM_PIECE_IN_ONE_CASE if one_case else _RANDOM_PIECE
    return len(plain) < piece * len(_PIECE.findall(word))
