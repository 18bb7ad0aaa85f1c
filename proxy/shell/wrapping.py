"""The ways in which a command runs another. `wrappers` says which programs use which."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from proxy.shell import packages, paths
from proxy.shell.command import (
    FETCHED,
    MANY,
    UNKNOWN,
    Command,
    is_dynamic,
    is_known,
    program_of,
    told_lines,
)
from proxy.shell.dialects import Dialect
from proxy.shell.find import found
from proxy.shell.options import Options, readings, split

STANDARD_INPUT = frozenset({"-", "/dev/stdin", "/dev/fd/0"})
FD_STARTERS = ("-x", "-X", "--exec", "--exec-batch")


@dataclass(frozen=True, slots=True)
class InnerScript:
    """Text that a shell would read."""

    text: str
    folder: str
    stdin: str = ""
    parameters: Sequence[str] = ()
    """`$0`, `$1` and so on."""
    dialect: Dialect | None = None
    """None where only the text can tell."""


Inner = Iterator[Command | InnerScript]


@dataclass(frozen=True, slots=True)
class Prefix:
    """A wrapper of the usual form: its options, then perhaps operands, then a command."""

    valued: str = ""
    """The options that take a value."""
    flags: str = ""
    """Common options that take none. Any other is read both ways."""
    operands: int = 0
    script: str = ""
    """The options whose value is a script."""
    folder: str = ""
    """The options whose value is the folder to run in."""
    inert: str = ""
    """The options with which it runs nothing."""
    joins: bool = False
    """It joins the command's words and gives them to a shell."""
    elsewhere: bool = False
    """The command runs on another machine or in a container."""
    shell: bool = False
    """With no command, it starts a shell."""
    package: bool = False
    """The program is named as a package, perhaps with a version, and `--` may follow it."""
    launcher: str = ""
    """The program that gets the words, if they do not start with one."""
    entrypoint: str = ""
    """The options whose value is that program."""

    def __call__(self, command: Command, arguments: Sequence[str]) -> Inner:
        for number, options in enumerate(self._readings(arguments)):
            # A later reading is a guess, and its program may well be an argument.
            if not number or (options.operands and not is_dynamic(program_of(options.operands[0]))):
                yield from self._inner(command, options)

    def _readings(self, arguments: Sequence[str]) -> Iterator[Options]:
        valued = f"{self.valued} {self.script} {self.folder} {self.entrypoint}"
        for options in readings(arguments, valued, self.flags):
            if not self.operands:
                yield options
                continue
            words = options.operands[self.operands :]
            if program := "".join(options.values(self.entrypoint)[-1:]):
                words = [program, *words]
            for later in readings(words, valued, self.flags):
                yield Options(options.given | later.given, later.operands)

    def _inner(self, command: Command, options: Options) -> Inner:
        if any(name in options.given for name in self.inert.split()):
            return
        folder = "." if self.elsewhere else command.folder
        for path in options.values(self.folder):
            folder = paths.enter(path, folder)
        words = _without_settings(options.operands)
        if words and self.launcher:
            words = [self.launcher, *words]
        if words and self.package:
            words = packages.command_of(words)
        if scripts := options.values(self.script):
            yield from (
                InnerScript(" ".join([text, *words]), folder, command.stdin) for text in scripts
            )
        elif words and self.joins:
            yield InnerScript(" ".join(words), folder, command.stdin)
        elif words:
            yield replace(command, words=words, folder=folder)
        elif self.shell:
            yield InnerScript(command.stdin, folder)


def _without_settings(words: Sequence[str]) -> Sequence[str]:
    for index, word in enumerate(words):
        if word != "-" and not ("=" in word and word.partition("=")[0].isidentifier()):
            return words[index:]
    return ()


def nix(command: Command, arguments: Sequence[str]) -> Inner:
    return after_dashes(command, ["--" if it in ("-c", "--command") else it for it in arguments])


def pkgx(command: Command, arguments: Sequence[str]) -> Inner:
    return Prefix(package=True)(command, [it for it in arguments if not it.startswith("+")])


def command_option(command: Command, arguments: Sequence[str]) -> Inner:
    """A client that logs in to another machine."""
    names = "-c -C --command"
    yield from (InnerScript(text, ".") for text in split(arguments, names).values(names))
    yield from after_dashes(command, arguments)


def each_script(command: Command, arguments: Sequence[str]) -> Inner:
    operands = split(arguments, "-n --names -c --prefix-colors -p --prefix").operands
    yield from (InnerScript(text, command.folder) for text in operands)


def script_option(names: str, command: Command, arguments: Sequence[str]) -> Inner:
    """The options in `names` hold scripts, and its operands are no part of them."""
    yield from (InnerScript(text, command.folder) for text in split(arguments, names).values(names))


def shell_options(arguments: Sequence[str]) -> Options:
    """A shell's, among which a `+` turns one off."""
    dashed = ["-o" if word in ("+o", "+O") else word for word in arguments]
    dashed = [word for word in dashed if not (word.startswith("+") and word[1:].isalpha())]
    return split(dashed, "-o -O --rcfile --init-file", leading=True)


def shell(command: Command, arguments: Sequence[str]) -> Inner:
    options = shell_options(arguments)
    operands = options.operands
    if "-n" in options.given or options.has("--version --help"):
        return
    if "-c" in options.given or "--command" in options.given:
        text, *parameters = [*options.values("--command"), *operands] or [UNKNOWN]
        yield InnerScript(text, command.folder, command.stdin, parameters)
    elif "-s" in options.given or not operands:
        yield InnerScript(command.stdin, command.folder)
    else:
        yield from source(command, operands)


def source(command: Command, arguments: Sequence[str]) -> Inner:
    if arguments and arguments[0] in STANDARD_INPUT:
        yield InnerScript(command.stdin, command.folder)
    elif arguments and arguments[0] in (UNKNOWN, MANY):
        yield InnerScript(UNKNOWN, command.folder)


def evaluated(command: Command, arguments: Sequence[str]) -> Inner:
    yield InnerScript(
        " ".join(word for word in arguments if word != "--"), command.folder, command.stdin
    )


def trap(command: Command, arguments: Sequence[str]) -> Inner:
    yield from (InnerScript(text, command.folder) for text in split(arguments).operands[:1])


def alias(command: Command, arguments: Sequence[str]) -> Inner:
    yield from (InnerScript(word.partition("=")[2], command.folder) for word in arguments)


def su(command: Command, arguments: Sequence[str]) -> Inner:
    options = split(arguments, "-c --command -s --shell -g -G -u --user")
    if options.has("-u --user"):
        yield replace(command, words=options.operands or ["true"])
    else:
        scripts = options.values("-c --command") or [command.stdin]
        yield from (InnerScript(text, command.folder) for text in scripts)


def xargs(command: Command, arguments: Sequence[str]) -> Inner:
    valued = (
        "-a -d -E -I -J -L -n -P -R -S -s --arg-file --delimiter --max-args --max-chars"
        " --max-procs --process-slot-var"
    )
    options = split(arguments, valued, leading=True)
    words = options.operands or ["echo"]
    holes = options.values("-I -J --replace") or (["{}"] if options.has("-i --replace") else [])
    told = [] if FETCHED in command.stdin else told_lines(command.stdin)
    if holes and holes[0]:
        for item in [FETCHED if FETCHED in command.stdin else UNKNOWN, *told]:
            filled = [word.replace(holes[0], item) for word in words]
            yield Command(filled, "", command.folder, repeated=True)
        return
    if not (is_known(command.stdin) and command.stdin):
        words.append(FETCHED if FETCHED in command.stdin else MANY)
    words += (word for line in told for word in line.split())
    yield Command(words, "", command.folder, repeated=True)


def parallel(command: Command, arguments: Sequence[str]) -> Inner:
    for options in readings(arguments, "-j --jobs -n -N -a -S --colsep", "-0 -k -u -X -m --bar"):
        words = options.operands
        end = words.index(":::") if ":::" in words else len(words)
        if end:
            template = " ".join(words[:end])
            template += "" if "{}" in template else " {}"
            for item in [MANY, *map(shlex.quote, words[end + 1 :])]:
                yield InnerScript(template.replace("{}", item), command.folder)
        else:
            yield InnerScript("\n".join(words[1:]) or command.stdin, command.folder)


def _executed(
    command: Command, arguments: Sequence[str], starters: Sequence[str], item: str = UNKNOWN
) -> Inner:
    rest = iter(arguments)
    for word in rest:
        if word in starters:
            words = []
            while (word := next(rest, ";")) not in (";", "+"):
                words.append(word.replace("{}", item))
            if words:
                yield Command(words, "", command.folder, repeated=True)


def find(command: Command, arguments: Sequence[str]) -> Inner:
    for item in [UNKNOWN, *found(arguments)]:
        yield from _executed(command, arguments, ("-exec", "-execdir", "-ok", "-okdir"), item)


def fd(command: Command, arguments: Sequence[str]) -> Inner:
    return _executed(command, [*arguments, MANY], FD_STARTERS)


def dotenv(command: Command, arguments: Sequence[str]) -> Inner:
    """Node's takes the command at once, and Python's after `run`."""
    yield from Prefix("-e -f -v --file")(command, [word for word in arguments if word != "run"])


def after_dashes(command: Command, arguments: Sequence[str]) -> Inner:
    if "--" in arguments[:-1]:
        yield replace(command, words=arguments[arguments.index("--") + 1 :])
