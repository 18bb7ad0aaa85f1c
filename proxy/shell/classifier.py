"""Follow a call down to each command that it would run, and gather the rules that match."""

import re
from dataclasses import replace

from proxy.core.shell import DEFAULT_SITE, Site
from proxy.shell import paths, sql, streams, wrappers
from proxy.shell.bash.reader import Reader
from proxy.shell.bash.scope import Scope
from proxy.shell.calls import ShellCall
from proxy.shell.command import FETCHED, UNKNOWN, Command, is_dynamic
from proxy.shell.limits import WorkLimit
from proxy.shell.rules import backstay, checks_for, databases, files
from proxy.shell.wrapping import InnerScript

_SCAN = 16
"""How many characters are scanned for a mark at the cost of reading one."""
_OTHER_LANGUAGE = re.compile(r"#!(?!.*\b(?:ba|da|k|z)?sh\b)")
_WRAPPING = 16
"""What a wrapped command costs beyond its words. Each reading of its wrapper makes one."""


class Classifier:
    """The state of one review."""

    def __init__(self, site: Site = DEFAULT_SITE) -> None:
        self._site = site
        self.matched: set[str] = set()
        self.patches: list[str] = []
        """What is given to the `apply_patch` command, which Codex takes for its tool."""
        self._limit = WorkLimit()
        self._files: dict[str, list[str]] = {}
        """What the call has put in each file, where anything is known of it."""

    def call(self, call: ShellCall) -> None:
        if not call.readable:
            self.unreadable()
        for step in call.steps:
            scope = Scope(paths.enter(step.folder, "."))
            if not isinstance(step.command, str):
                self.run(Command(step.command, folder=scope.folder), scope)
                continue
            # Keys go to whatever is running, which may be a database client.
            if step.typed and sql.is_destructive(step.command):
                self.matched.add("destructive-sql")
            Reader(step.command, scope, self, self._limit).read("")

    def unreadable(self) -> None:
        self.matched.add("unreadable")

    def write(self, path: str, content: str) -> None:
        self._limit.spend(len(content) // _SCAN)
        self.matched.update(paths.rules_for_writing(path))
        if backstay.is_state(path, self._site):
            self.matched.add(backstay.RULE)
        if content.strip(f"{UNKNOWN}\n") and not path.startswith("/dev/"):
            self._files.setdefault(path, []).append(content)

    def read(self, path: str) -> str:
        if backstay.is_secret(path, self._site):
            self.matched.add(backstay.RULE)
        return self._content(path)

    def _content(self, path: str) -> str:
        """Branches are not followed, so a file holds all that has been written to it."""
        pieces = self._files.get(path, [UNKNOWN])
        content = "".join(pieces)
        self._limit.spend(len(pieces) + len(content) // _SCAN)
        return FETCHED if FETCHED in path or FETCHED in content else content

    def run(self, command: Command, scope: Scope) -> str:
        program = command.program
        checks = checks_for(program)
        if self._files and (names := databases.script_files(command)):
            scripts = (self._file(name, command) for name in names)
            command = replace(command, stdin=";\n".join([command.stdin, *scripts]))
        elif self._files and files.applies_patch(command):
            patches = (self._file(name, command) for name in command.arguments)
            command = replace(command, stdin="\n".join([command.stdin, *patches]))
        # Many commands may share one input. A check may read it, and the rest only scan it.
        self._limit.spend(len(command.stdin) // (1 if checks else _SCAN))
        if not program.isalnum() and is_dynamic(program):
            self.matched.add("downloaded-code" if FETCHED in program else "unreadable")
            return UNKNOWN
        for check in checks:
            self.matched.update(check(command))
        self._follow_code(command, program, scope)
        for file, content in streams.written(command, program):
            self.write(paths.resolve(file, command.folder), content)
        if program in wrappers.WRAPPERS or program in wrappers.SUBCOMMAND_WRAPPERS:
            outputs = [self._inner(inner, command, scope) for inner in wrappers.inner(command)]
            if outputs:
                return "".join(outputs)
        if backstay.is_operated_by(command, self._site):
            self.matched.add(backstay.RULE)
        if program in ("apply_patch", "applypatch"):
            self.patches.append("".join(command.arguments) or command.stdin)
        if program == "cat" and FETCHED not in command.stdin:
            contents = [self._file(word, command) for word in command.arguments]
            if any(content != UNKNOWN for content in contents):
                return "".join(contents)
        return streams.printed(command, program)

    def _inner(self, inner: Command | InnerScript, outer: Command, scope: Scope) -> str:
        with self._limit.deeper():
            if isinstance(inner, Command):
                self._limit.spend(len(inner.words) + _WRAPPING)
                return self.run(inner, scope)
            if FETCHED in inner.text:
                self.matched.add("downloaded-code")
            if outer.program != "eval":
                # A trap runs in this shell, once all its functions have been defined.
                functions = dict(scope.functions) if outer.program == "trap" else {}
                scope = Scope(inner.folder, inner.parameters, outer.repeated, functions)
            return Reader(inner.text, scope, self, self._limit).read(inner.stdin)

    def _follow_code(self, command: Command, program: str, scope: Scope) -> None:
        """Classify what it runs from a download, or from a script that this call has written."""
        text, file = streams.code(command, program)
        if not (text or file or "/" in command.words[0]):
            return
        if backstay.is_in_code(text, self._site):
            self.matched.add(backstay.RULE)
        by_shell = program in wrappers.SHELLS or program in ("source", ".")
        own = self._file(command.words[0], command) if "/" in command.words[0] else UNKNOWN
        given = self._file(file, command) if file else UNKNOWN
        if FETCHED in text or FETCHED in (own, given):
            self.matched.add("downloaded-code")
        elif own != UNKNOWN and not _OTHER_LANGUAGE.match(own):
            self._inner(
                InnerScript(own, command.folder, command.stdin, command.words), command, scope
            )
        elif given != UNKNOWN and by_shell and "-n" not in command.arguments[:1]:
            parameters = command.arguments[command.arguments.index(file) :]
            self._inner(
                InnerScript(given, command.folder, command.stdin, parameters), command, scope
            )

    def _file(self, name: str, command: Command) -> str:
        if not self._files:
            return FETCHED if FETCHED in name else UNKNOWN
        return self._content(paths.resolve(name, command.folder))
