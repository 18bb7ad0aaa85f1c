"""Which programs take code, in what language, and where."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from proxy.shell.command import Command, program_of
from proxy.shell.inline.tokens import AWK, JAVASCRIPT, PERL, PHP, PYTHON, RUBY, Language
from proxy.shell.options import Options, split
from proxy.shell.wrappers import SHELLS
from proxy.shell.wrapping import STANDARD_INPUT, shell_options


@dataclass(frozen=True, slots=True)
class Code:
    text: str = ""
    file: str = ""
    language: Language | None = None
    """None for a shell's, and for one that is not read."""


@dataclass(frozen=True, slots=True)
class _Interpreter:
    language: Language | None
    inline: str = ""
    """The options whose value is code."""
    valued: str = ""
    """Other options that take a value."""
    operand: bool = False
    """Its operand may be the code itself."""

    def options(self, arguments: Sequence[str]) -> Options:
        return split(arguments, f"{self.inline} {self.valued}", leading=True)

    def script_in(self, arguments: Sequence[str]) -> Sequence[str]:
        """The file that it runs, with that one's arguments."""
        options = self.options(arguments)
        return () if options.values(self.inline) else options.operands

    def code(self, arguments: Sequence[str], stdin: str) -> Code:
        options = self.options(arguments)
        if texts := options.values(self.inline):
            if self.language is PERL and options.has("-n -p"):
                texts.append(";while (<>) {}")
            return Code("\n".join(texts), "", self.language)
        if not options.operands or options.operands[0] in STANDARD_INPUT:
            return Code(stdin, "", self.language)
        first = options.operands[0]
        return Code(first if self.operand else "", first, self.language)


_NODE = _Interpreter(
    JAVASCRIPT,
    "-e -p --eval --print",
    "-r --require --import --input-type --env-file --env-file-if-exists --loader -C --conditions"
    " --experimental-loader --disable-warning --unhandled-rejections --dns-result-order --title"
    " --watch-path --preload --cwd --tsconfig -P --project -O --compilerOptions",
)
_INTERPRETERS = {
    **dict.fromkeys(("python", "pypy", "py", "ipython"), _Interpreter(PYTHON, "-c -m", "-W -X")),
    **dict.fromkeys(("node", "nodejs", "bun", "tsx", "ts-node", "zx"), _NODE),
    **dict.fromkeys(("ruby", "irb", "pry"), _Interpreter(RUBY, "-e", "-r -I -C -E")),
    # Their strings and calls look enough like PHP's.
    **dict.fromkeys(("lua", "rscript"), _Interpreter(replace(PHP, joins_with_dot=False), "-e")),
    "osascript": _Interpreter(None, "-e"),
    "perl": _Interpreter(PERL, "-e -E", "-M -I"),
    "php": _Interpreter(PHP, "-r", "-c -d -z"),
}
_DJANGO = dict.fromkeys(("shell", "shell_plus"), _Interpreter(PYTHON, "-c --command", "-i"))
_CONSOLES = {
    **dict.fromkeys(("manage.py", "django-admin", "flask"), _DJANGO),
    "rails": dict.fromkeys(
        ("runner", "r", "console", "c"), _Interpreter(RUBY, "", "-e --environment", operand=True)
    ),
    "artisan": {"tinker": _Interpreter(PHP, "--execute")},
    "wp": {"eval": _Interpreter(PHP, operand=True)},
    # Elixir's calls look enough like Ruby's.
    "mix": dict.fromkeys(("run", "eval"), _Interpreter(RUBY, "-e --eval", operand=True)),
    "deno": {"eval": _Interpreter(JAVASCRIPT, operand=True), "run": _Interpreter(JAVASCRIPT)},
    "bun": {"run": _NODE},
    "uv": {"run": _Interpreter(PYTHON, "", "--with --python -p")},
}
"""By program and subcommand."""
_VERSIONED = re.compile(r"(i?python|pypy|ruby|perl|php|lua)[\d.]*")


def code(command: Command) -> Code:
    """What an interpreter would run. For any other program it is empty."""
    program, arguments = command.program, command.arguments
    if program in SHELLS or program in ("source", "."):
        options = shell_options(arguments)
        return Code(file="" if "-c" in options.given else "".join(options.operands[:1]))
    if program in ("awk", "gawk", "mawk", "nawk"):
        # It loops over its input, and only `system` is of note.
        texts = [word for word in arguments if "system" in word and "(" in word]
        return Code("\n".join(["while", *texts]), "", AWK) if texts else Code()
    if versioned := _VERSIONED.fullmatch(program):
        program = versioned[1]
    script = _INTERPRETERS[program].script_in(arguments) if program in _INTERPRETERS else ()
    if script and program_of(script[0]) in _CONSOLES:
        program, arguments = program_of(script[0]), script[1:]
    if arguments and (console := _CONSOLES.get(program, {}).get(arguments[0])):
        return console.code(arguments[1:], command.stdin)
    if program == "node" and "-pe" in arguments[:1]:
        arguments = ["-e", *arguments[1:]]
    if program in _INTERPRETERS:
        return _INTERPRETERS[program].code(arguments, command.stdin)
    return Code()


def language_of(script: str) -> Language | None:
    """The one that its first line names."""
    words = script.partition("\n")[0][:200].split() if script.startswith("#!") else []
    named = (code(Command([word])).language for word in words)
    return next(filter(None, named), None)
