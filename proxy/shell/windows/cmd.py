"""Read a line or a batch file for cmd, and hand each command to a handler."""

import re
from collections.abc import Iterator, Sequence

from proxy.shell import paths
from proxy.shell.bash.reader import CommandHandler
from proxy.shell.bash.scope import Scope
from proxy.shell.command import MANY, UNKNOWN, Command
from proxy.shell.limits import WorkLimit
from proxy.shell.windows import places
from proxy.shell.windows.launchers import switches

_TOKEN = re.compile(
    r"(?P<remark>^[ \t@]*+(?:rem\b|::)[^\n]*+)"
    r"|(?P<loop>\bfor [^()\n]{0,200}?%(?P<name>[a-z]) in ?\((?P<over>[^)\n]{0,500}+)\) ?do\b)"
    r"|\d?>&\d|(?P<redirect>\d?>>?|<)|(?P<end>&&?|\|\|?|[()\n])"
    r'|(?P<word>(?:"[^"\n]*+"?|\^.|[^\s"&|()<>])++)',
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
_QUOTING = re.compile(r'"([^"]*+)"?|\^\r?\n|\^(.)')
_VARIABLE = re.compile(r"[%!](\w++)(:[^%!]{0,80}+)?[%!]|%%?(?:~[a-z]*)?([a-z\d])(?![a-z])", re.I)
_JOINED = re.compile(r"(?:rd|rmdir|del|erase)?(?:/[a-z])++", re.IGNORECASE)
_TESTS = {"exist": 2, "defined": 2, "errorlevel": 2}
"""How many words each kind of condition takes."""
_PROGRAMS = {
    **dict.fromkeys(("copy", "xcopy"), "cp"),
    **dict.fromkeys(("md", "mkdir"), "mkdir"),
    **dict.fromkeys(("move", "ren", "rename"), "mv"),
    "type": "cat",
}
DELETERS = ("rd", "rmdir", "del", "erase")


def translate(words: Sequence[str]) -> Iterator[Sequence[str]]:
    """The POSIX commands that would do what a built-in does. Any other stays as it is."""
    program = words[0].lower()
    given, operands = switches([it for word in words[1:] for it in _apart(word)])
    targets = [places.path(word) for word in operands]
    if program in _PROGRAMS:
        yield [_PROGRAMS[program], "--", *targets]
    elif program not in DELETERS:
        yield [places.path(words[0]), *words[1:]]
    elif "?" in given:
        return
    elif program in ("rd", "rmdir"):
        yield ["rm", "-r", "--", *targets] if "s" in given else ["rmdir"]
    elif "s" not in given:
        yield ["rm", *targets]
    else:
        for target in targets:
            folder, slash, name = target.rpartition("/")
            everything = name in ("", "*.*")
            yield ["find", folder + slash or ".", "-name", "*" if everything else name, "-delete"]


def _apart(word: str) -> list[str]:
    """`rd/s/q` is three words."""
    return re.findall("/?[^/]+", word) if _JOINED.fullmatch(word) else [word]


class Reader:
    def __init__(
        self, source: str, scope: Scope, handler: CommandHandler, limit: WorkLimit
    ) -> None:
        limit.spend(len(source))
        self._source = source
        self._scope = scope
        self._handler = handler
        self._limit = limit
        self._variables: dict[str, str] = {}

    def read(self, stdin: str) -> str:
        words: list[str] = []
        files: list[str] = []
        given, redirect, printed, after = stdin, "", "", ""
        for token in _TOKEN.finditer(f"{self._source}\n\n"):
            if token["word"] and redirect:
                path = paths.resolve(places.path(self._word(token[0])), self._scope.folder)
                if redirect == "<":
                    given = self._handler.read(path)
                else:
                    files.append(path)
                redirect = ""
            elif token["word"]:
                words += [""] if _is_title(token[0], words) else _apart(self._word(token[0]))
            elif token["redirect"]:
                redirect = token[0]
            elif token["loop"]:
                self._loop(token["name"], token["over"])
            elif token["end"]:
                printed = self._run(words, given, surely=after in ("", "\n", "&"))
                for path in files:
                    self._handler.write(path, printed, self._scope)
                given = printed if token[0] == "|" else stdin
                words, files, after = [], [], token[0]
        return UNKNOWN

    def _loop(self, name: str, over: str) -> None:
        self._variables[f"%{name}"] = MANY
        if over.startswith(("'", "`")):
            with self._limit.deeper():
                Reader(over[1:-1], self._scope, self._handler, self._limit).read("")

    def _word(self, text: str) -> str:
        return _VARIABLE.sub(self._value, _QUOTING.sub(lambda it: it[1] or it[2] or "", text))

    def _value(self, found: re.Match[str]) -> str:
        name, edit, letter = found.groups()
        if letter:
            return self._variables.get(f"%{letter}", UNKNOWN)
        value = UNKNOWN if edit else self._variables.get(name.lower(), places.variable(name))
        self._limit.spend(len(value))
        return value

    def _run(self, words: Sequence[str], stdin: str, *, surely: bool) -> str:
        scope, command = self._scope, _without_prefixes(words)
        if not command:
            return ""
        program = command[0].lower()
        if program == "set":
            name, _, value = " ".join(command[1:]).partition("=")
            earlier = self._variables.setdefault(name.lower(), value)
            self._variables[name.lower()] = value if earlier == value else UNKNOWN
        elif program in ("cd", "chdir", "pushd", "popd", "cd\\", "cd.."):
            folder = " ".join(switches(command[1:])[1]) or program.removeprefix("cd")
            scope.enter(places.path(folder) if program != "popd" else "-")
            missing = self._handler.may_be_missing(scope.folder)
            scope.sure_of_folder &= surely and len(command) == len(words) and not missing
        else:
            commands = (Command(it, stdin, scope.folder) for it in translate(command))
            return "".join([self._handler.run(it, scope) for it in commands])
        return ""


def _is_title(word: str, before: Sequence[str]) -> bool:
    """`start` takes a first word in quotes for its window's name."""
    return word.startswith('"') and len(before) == 1 and before[0].lstrip("@").lower() == "start"


def _without_prefixes(words: Sequence[str]) -> list[str]:
    """The command that follows `if exist FILE`, `call`, `start` and the like."""
    at = 0
    while at < len(words):
        word = words[at].lstrip("@").lower()
        if word == "if":
            at += 1
            while at < len(words) and words[at].lower() in ("/i", "not"):
                at += 1
            test = "".join(words[at : at + 1]).lower()
            at += _TESTS.get(test, 1 if "==" in test else 3)
        elif at and word == "/d":  # The folder that `start` is given.
            at += 2
        elif word in ("", "call", "do", "else", "start") or (at and switches([word])[0]):
            at += 1
        else:
            return [words[at].lstrip("@"), *words[at + 1 :]]
    return []
