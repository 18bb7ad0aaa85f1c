"""Follow a call down to each command that it would run, and gather the rules that match."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from proxy.core.shell import DEFAULT_SITE, Site
from proxy.shell import paths, sql, streams, wrappers
from proxy.shell.bash.reader import Reader
from proxy.shell.bash.scope import Scope
from proxy.shell.calls import ShellCall
from proxy.shell.command import FETCHED, UNKNOWN, Command, is_dynamic
from proxy.shell.dialects import Dialect, dialects_of
from proxy.shell.inline import interpreters
from proxy.shell.inline.effects import Effects
from proxy.shell.inline.tokens import RUBY, Language
from proxy.shell.limits import WorkLimit
from proxy.shell.rules import backstay, checks_for, databases, files
from proxy.shell.scratch import Scratch
from proxy.shell.windows import cmd
from proxy.shell.wrapping import InnerScript

_SCAN = 16
"""How many characters are scanned for a mark at the cost of reading one."""
_OTHER_LANGUAGE = re.compile(r"#!(?!.*\b(?:ba|da|k|z)?sh\b)")
_CONSOLE_LINE = re.compile(r"[A-Z]\w*+(?:\.|::)[^\n]*+\n?")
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
        self._scratch = Scratch(site.scratch)
        self._traps: list[tuple[str, Scope]] = []

    def call(self, call: ShellCall) -> None:
        if not call.readable:
            self.unreadable()
        for step in call.steps:
            folder = paths.enter(step.folder, ".")
            # Where the agent works is its project, even in a temp folder.
            scope = Scope(folder, sure_of_folder=not self._scratch.covers(folder))
            if not isinstance(step.command, str):
                self.run(Command(step.command, folder=scope.folder), scope)
                continue
            # Keys go to whatever is running, which may be a database client or a console.
            if step.typed and _CONSOLE_LINE.fullmatch(step.command):
                self._program(step.command, RUBY, Command(["console"]), scope)
            if step.typed and sql.is_destructive(step.command):
                self.matched.add("destructive-sql")
            self._script(step.command, step.dialect, scope, "")
        # A trap runs last, when its variables have their values. It may set another.
        for text, scope in self._traps:
            Reader(text, scope, self, self._limit).read("")

    def unreadable(self) -> None:
        self.matched.add("unreadable")

    def is_scratch(self, path: str) -> bool:
        return paths.is_absolute(path) and self._scratch.covers(paths.resolve(path, "."))

    def may_be_missing(self, folder: str) -> bool:
        return self._scratch.may_be_missing(folder)

    def write(self, path: str, content: str, scope: Scope) -> None:
        self._limit.spend(len(content) // _SCAN)
        rules = set(paths.rules_for_writing(path))
        told = scope.sure_of_folder or not path.startswith(scope.folder)
        if rules and told and self._scratch.is_throwaway(path):
            rules.discard("env-file")
        self.matched |= rules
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
        rules = {rule for check in checks for rule in check(command)}
        if rules:
            rules -= self._scratch.excuses(command, sure_of_folder=scope.sure_of_folder)
        self.matched |= rules
        self._scratch.note(command)
        self._follow_code(command, scope)
        for file, content in streams.written(command):
            self.write(paths.resolve(file, command.folder), content, scope)
        if self._files:
            self._follow_copies(command)
        if program in wrappers.WRAPPERS or program in wrappers.SUBCOMMAND_WRAPPERS:
            # A runner such as `pnpm -C` or `kubectl exec` may start in another folder.
            leaves = program not in wrappers.WRAPPERS and self.is_scratch(command.folder)
            inners = wrappers.inner(replace(command, folder=".") if leaves else command)
            outputs = [self._inner(inner, command, scope) for inner in inners]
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
        if program == "pwd" and not scope.sure_of_folder and self._scratch.has(command.folder):
            return UNKNOWN
        return streams.printed(command)

    def _inner(self, inner: Command | InnerScript, outer: Command, scope: Scope) -> str:
        with self._limit.deeper():
            if isinstance(inner, Command):
                self._limit.spend(len(inner.words) + _WRAPPING)
                return self.run(inner, scope)
            if FETCHED in inner.text:
                self.matched.add("downloaded-code")
            if outer.program == "trap":
                later = replace(scope, undefined=frozenset(), sure_of_folder=False, way=None)
                self._traps.append((inner.text, later))
                return ""
            if outer.program != "eval":
                sure = scope.sure_of_folder
                scope = Scope(inner.folder, inner.parameters, outer.repeated, sure_of_folder=sure)
            return self._script(inner.text, inner.dialect, scope, inner.stdin)

    def _script(self, text: str, dialect: Dialect | None, scope: Scope, stdin: str) -> str:
        """One that may be in two dialects is read in both, and is unreadable only if in both."""
        first, *others = [dialect] if dialect else dialects_of(text)
        if not others:
            return self._read(text, first, scope, stdin)
        with self._leniently():
            self._read(text, others[0], replace(scope), stdin)
            failed = "unreadable" in self.matched
        with nullcontext() if failed else self._leniently():
            return self._read(text, first, scope, stdin)

    def _read(self, text: str, dialect: Dialect, scope: Scope, stdin: str) -> str:
        if dialect is Dialect.POWERSHELL:
            # Here, so that only those who use PowerShell load its grammar.
            from proxy.shell.powershell import reader as powershell

            return powershell.Reader(text, scope, self, self._limit).read(stdin)
        reader = cmd.Reader if dialect is Dialect.CMD else Reader
        return reader(text, scope, self, self._limit).read(stdin)

    def _follow_copies(self, command: Command) -> None:
        """A download or a script is the same under another name."""
        contents = [(to, self._file(file, command)) for file, to in streams.copies(command)]
        for name, content in contents:
            if content != UNKNOWN:
                self._files.setdefault(paths.resolve(name, command.folder), []).append(content)

    def _follow_code(self, command: Command, scope: Scope) -> None:
        """Classify what it runs from a download, or from a script that this call has written."""
        code = interpreters.code(command)
        text, file = code.text, code.file
        if not (text or file or "/" in command.words[0]):
            return
        if backstay.is_in_code(text, self._site):
            self.matched.add(backstay.RULE)
        by_shell = command.program in wrappers.SHELLS or command.program in ("source", ".")
        own = self._file(command.words[0], command) if "/" in command.words[0] else UNKNOWN
        given = self._file(file, command) if file else UNKNOWN
        if FETCHED in text or FETCHED in (own, given):
            self.matched.add("downloaded-code")
        elif code.language:
            self._program(text if given == UNKNOWN else given, code.language, command, scope)
        elif language := interpreters.language_of(own):
            self._program(own, language, command, scope)
        elif own != UNKNOWN and not _OTHER_LANGUAGE.match(own):
            self._inner(
                InnerScript(own, command.folder, command.stdin, command.words), command, scope
            )
        elif given != UNKNOWN and by_shell and "-n" not in command.arguments[:1]:
            parameters = command.arguments[command.arguments.index(file) :]
            self._inner(
                InnerScript(given, command.folder, command.stdin, parameters), command, scope
            )

    def _program(self, source: str, language: Language, outer: Command, scope: Scope) -> None:
        """Most of a program cannot be read, so a command that it builds is not held for that."""
        with self._limit.deeper(), self._leniently():
            effects = Effects(source, language, outer.folder, self._limit)
            outer = replace(outer, repeated=outer.repeated or effects.repeats)
            for effect in effects:
                if isinstance(effect, str):
                    self.matched.add(effect)
                else:
                    self._inner(effect, outer, scope)

    @contextmanager
    def _leniently(self) -> Iterator[None]:
        kept = self.matched & {"unreadable"}
        yield
        self.matched = self.matched - {"unreadable"} | kept

    def _file(self, name: str, command: Command) -> str:
        if not self._files:
            return FETCHED if FETCHED in name else UNKNOWN
        return self._content(paths.resolve(name, command.folder))
