"""The tools with which agents read files, and the paths that they are given."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from proxy.shell.tools import bare_name

_READERS = frozenset(
    {"grep", "open_file", "read", "read_file", "read_text_file", "view", "view_file"}
)
EDITORS = frozenset({"str_replace_based_edit_tool", "str_replace_editor", "text_editor"})
_PATH_KEYS = ("absolute_path", "file_path", "filePath", "path", "target_file")
_KEYS = (*_PATH_KEYS, "glob", "include", "limit", "offset", "output_mode", "pattern")
_PATH = re.compile(rf'"(?:{"|".join(_PATH_KEYS)})"\s*+:\s*+"((?:[^"\\]|\\.)*+)"')
_FIRST_KEY = re.compile(r'\s*+\{\s*+"(\w*+)')
_SEPARATOR = re.compile(r"\\[\\/]")
_OPENING = 1024
"""How much of the arguments may come before the path's end. A file's new text is not waited for."""


def is_file_tool(name: str) -> bool:
    return (bare := bare_name(name)) in _READERS or bare in EDITORS


def opening(pieces: Iterable[str]) -> str:
    """The start of the arguments' JSON."""
    text = ""
    for piece in pieces:
        if len(text := text + piece[:_OPENING]) >= _OPENING:
            break
    return text[:_OPENING]


def ends(pieces: Sequence[str]) -> tuple[str, str]:
    """The opening, and the last piece with what came just before it."""
    before = ""
    for piece in islice(reversed(pieces), 1, None):
        if len(before := piece[-_OPENING:] + before) >= _OPENING:
            break
    return opening(pieces), before + "".join(pieces[-1:])


def paths_in(text: str) -> Iterator[str]:
    """Those that have arrived whole."""
    return (_SEPARATOR.sub("/", path) for path in _PATH.findall(text))


def awaits_path(name: str, text: str) -> bool:
    if len(text) >= _OPENING or _PATH.search(text):
        return False
    first = _FIRST_KEY.match(text)
    return not first or bare_name(name) in EDITORS or any(it.startswith(first[1]) for it in _KEYS)
