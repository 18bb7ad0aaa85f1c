"""The `files` preset: which files an agent's own tools would change, and the rules against that."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from proxy.core.shell import Site
from proxy.core.text import printable
from proxy.shell import file_tools, paths
from proxy.shell.command import is_known
from proxy.shell.tools import NestedCall, bare_name

_TOOLS = {
    "write": "write write_file writefile write_to_file create_file create_new_file append_file "
    "save_file fs_write create_directory create_text_file",
    "edit": "edit multiedit multi_edit notebookedit edit_notebook edit_notebook_file edit_file "
    "edit_existing_file edit_block replace replace_in_file search_replace search_and_replace "
    "strreplace str_replace replace_string_in_file insert_edit_into_file insert_content "
    "editnotebook editor replace_content replace_regex replace_lines delete_lines insert_at_line "
    f"replace_file_content {' '.join(file_tools.EDITORS)}",
    "delete": "delete delete_file remove_file delete_path",
    "move": "move_file rename_file move_path",
    "patch": "patch apply_patch applypatch apply_diff multi_replace_string_in_file",
}
_VERBS = {name: verb for verb, names in _TOOLS.items() for name in names.split()}
NAMES = frozenset(_VERBS)
# opencode and Gemini CLI join a server's name to its tool's with one underscore.
_AFTER_SERVER = re.compile(rf"_({'|'.join(name for name in NAMES if '_' in name)})\Z")
_DESTINATIONS = ("destination", "destinationpath", "newpath", "moveto")
_PATH_KEYS = frozenset(
    {"path", "filepath", "absolutepath", "relativepath", "filename", "file", "notebookpath"}
    | {"targetfile", "targetnotebook", "sourcepath", "oldpath", "paths", *_DESTINATIONS}
)
_PATCH_KEYS = frozenset({"input", "patch", "patchtext", "diff", "command"})
_PREFIX = re.compile(r"\A(?:file://|//\?/)")
# Where images, web servers and build servers keep a project among the system's folders.
_PROJECTS = re.compile(
    r"/usr/(?:local/)?(?:apps?|src|(?:var/)?www|share/nginx/html|apache2/htdocs)/"
    r"|/var/lib/[^/]+/(?:workspace|builds|projects|_work)/"
)
_MEMBER = re.compile(r'"((?:\w|\\u){1,128}+)"\s*+:\s*+"((?:[^"\\]++|\\.){0,4096}+)"')

_HEADER = r"\*\*\* (?P<verb>Add|Update|Delete|Move)(?: File| to):[ \t]*+"
_CODEX_HEADER = re.compile(rf"^[ \t]*+{_HEADER}(?P<path>.++)", re.MULTILINE)
_DIFF_HEADER = re.compile(r"^--- (?:a/)?([^\t\n]++).*+\n\+\+\+ (?:b/)?([^\t\n]++)", re.MULTILINE)
_QUOTED_HEADER = re.compile(rf"""{_HEADER}(?:(?P<path>[^\n\\"'`$]++)(?=\n|\\n|["'`]\s*+[,\]]))?""")
_HEADER_VERBS = {"Add": "write", "Update": "edit", "Delete": "delete", "Move": "move to"}


@dataclass(frozen=True, slots=True)
class Change:
    verb: str
    path: str

    def rules(self, site: Site) -> set[str]:
        from proxy.shell.rules import backstay

        path = paths.resolve(_PREFIX.sub("", self.path.strip().replace("\\", "/")), ".")
        # Windows and macOS take a name in any case.
        matched = {name for each in {path, path.lower()} for name in paths.rules_for_writing(each)}
        if _PROJECTS.match(path):
            matched.discard("system-file")
        if self.verb in ("delete", "move"):
            matched.update(paths.rules_for_wiping(path))
        return matched | {backstay.RULE} if backstay.is_state(path, site) else matched


@lru_cache(256)
def verb_of(tool: str) -> str | None:
    """What a tool does to files, if it changes them."""
    joined = _AFTER_SERVER.search(name := bare_name(tool))
    return _VERBS.get(name) or (joined and _VERBS[joined[1]])


def names_several(tool: str) -> bool:
    """Whether a harmless first path says nothing of the rest of a call."""
    return verb_of(tool) in ("delete", "move", "patch")


def changes_in(tool: str, arguments: object) -> list[Change]:
    """From a call's decoded JSON, or from its free text."""
    verb = verb_of(tool)
    if verb is None or (isinstance(arguments, dict) and arguments.get("command") == "view"):
        return []
    return [*dict.fromkeys(_changes(verb, "input", arguments))]


def changes_so_far(tool: str, text: str) -> list[Change]:
    """From any part of a call's JSON, which need not be valid. Repeated keys all count."""
    verb = verb_of(tool) or ""
    members = ((_unescaped(key), value) for key, value in dict.fromkeys(_MEMBER.findall(text)))
    return [Change(verb, _unescaped(path)) for key, path in members if _plain(key) in _PATH_KEYS]


def changes_by(call: NestedCall, outer: Sequence[str]) -> list[Change]:
    """A patch that a script puts together is read in `outer`, if it spells out each file."""
    tool = call.tool or ""
    changes = changes_in(tool, call.arguments)
    if changes or call.certain or verb_of(tool) != "patch":
        return changes
    headers = [*_QUOTED_HEADER.finditer("\n".join(outer))]
    return [*map(_headed, headers)] if all(it["path"] for it in headers) else []


def is_told(changes: Sequence[Change]) -> bool:
    return bool(changes) and all(is_known(change.path) for change in changes)


def headline(changes: Sequence[Change], site: Site) -> str:
    """Protected files come first, since a message may show only the start."""
    ordered = sorted(changes, key=lambda change: not change.rules(site))
    return ", ".join(f"{change.verb} {printable(change.path)}" for change in ordered)


def details(arguments: object, changes: Sequence[Change]) -> Iterator[str]:
    """All that the headline leaves out, as lines."""
    if not isinstance(arguments, dict):
        yield _shown(arguments)
        return
    named = {change.path for change in changes}
    for key, value in arguments.items():
        if not (_plain(key) in _PATH_KEYS and isinstance(value, str) and value in named):
            yield f"{printable(key)}: " + _shown(value).replace("\n", "\n  ")


def _changes(verb: str, key: str, value: object) -> Iterator[Change]:
    if isinstance(value, dict):
        if verb == "patch" and isinstance(kind := value.get("type"), str):
            verb = _VERBS.get(kind, verb)  # The responses format's own tool names its operation.
        for name, inner in value.items():
            yield from _changes(verb, _plain(name), inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _changes(verb, key, inner)
    elif isinstance(value, str):
        if key in _PATH_KEYS or (verb, key) == ("move", "source"):
            yield Change("move to" if key in _DESTINATIONS else verb, value)
        elif verb == "patch" and key in _PATCH_KEYS:
            yield from _patched(value)


def _patched(patch: str) -> Iterator[Change]:
    yield from map(_headed, _CODEX_HEADER.finditer(patch))
    if "*** Begin Patch" not in patch:
        names = (name.strip() for pair in _DIFF_HEADER.findall(patch) for name in pair)
        yield from (Change("patch", name) for name in names if name != "/dev/null")


def _headed(header: re.Match[str]) -> Change:
    return Change(_HEADER_VERBS[header["verb"]], header["path"].strip())


def _plain(key: str) -> str:
    return key.replace("_", "").lower()


def _unescaped(text: str) -> str:
    try:
        return str(json.loads(f'"{text}"', strict=False)) if "\\" in text else text
    except ValueError:
        return text


def _shown(value: object) -> str:
    return value.removesuffix("\n") if isinstance(value, str) else json.dumps(value)
