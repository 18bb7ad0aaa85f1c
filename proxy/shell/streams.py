"""What a command prints or downloads, as far as its text tells."""

import re
from collections.abc import Sequence

from proxy.shell import find, paths
from proxy.shell.bash.words import unescape_c
from proxy.shell.command import FETCHED, OWN_JOB, UNKNOWN, Command
from proxy.shell.options import split
from proxy.shell.wrapping import STANDARD_INPUT

_DOWNLOADERS = frozenset({"curl", "wget", "fetch", "http", "https", "xh", "nc", "ncat", "socat"})
_DECODERS = {
    **dict.fromkeys(("base64", "base32", "basenc"), "-d -D --decode"),
    "gpg": "-d --decrypt",
    "openssl": "-d",
    "xxd": "-r",
}
# These print settings for `eval`, which everyday set-up cannot do without.
_SETUP = re.compile(
    r"(?:ssh-agent|dircolors|(?:py|rb|nod|go|j)env (?:virtualenv-)?init|(?:fnm|opam) env"
    r"|brew shellenv|direnv (?:hook|export)|mise (?:activate|env)|minikube docker-env"
    r"|(?:conda|mamba|micromamba) shell)\b"
)
_SETUP_PROGRAMS = frozenset(
    [
        "ssh-agent",
        "dircolors",
        "pyenv",
        "rbenv",
        "nodenv",
        "goenv",
        "jenv",
        "fnm",
        "opam",
        "brew",
        "direnv",
        "mise",
        "minikube",
        "conda",
        "mamba",
        "micromamba",
    ]
)
_CONVERSION = re.compile(r"%[-+ #\d.]*+[a-zA-Z]")


def printed(command: Command) -> str:
    """Its output. What comes of a download stays marked through every later filter."""
    program, arguments = command.program, command.arguments
    if program == "echo":
        start = 1 if arguments and arguments[0] in ("-n", "-e", "-ne", "-en", "-E") else 0
        text = " ".join(arguments[start:]) + "\n"
        return unescape_c(text) if "\\" in text else text
    if program == "printf" and arguments:
        return _formatted(arguments)
    if program == "tee" or (program == "cat" and STANDARD_INPUT.issuperset(arguments)):
        return command.stdin or UNKNOWN
    if program in _DOWNLOADERS or FETCHED in command.stdin:
        return FETCHED
    if program in _DECODERS and split(arguments).has(_DECODERS[program]):
        return FETCHED
    if program == "find":
        return "\n".join([UNKNOWN, *find.found(arguments)])
    if program == "ls":
        return "\n".join([UNKNOWN, *(word for word in arguments if "*" in word)])
    if program == "pwd":
        return command.folder
    if program == "mktemp":
        return _temporary(arguments)
    if program == "jobs":
        return OWN_JOB
    if program == "which" or (program == "command" and "-v" in arguments):
        return f"{UNKNOWN}/{command.words[-1]}"
    if program == "cd" or (program in _SETUP_PROGRAMS and _is_setup(program, arguments)):
        return ""
    return UNKNOWN


def _temporary(arguments: Sequence[str]) -> str:
    options = split(arguments, "-p --suffix")
    name = "".join(options.operands[:1]) or paths.FRESH
    if options.operands and not options.has("-t -p --tmpdir"):
        return name
    return "/".join([*(options.values("-p --tmpdir") or ["/tmp"]), name])


def _is_setup(program: str, arguments: Sequence[str]) -> bool:
    return _SETUP.match(" ".join([program, *arguments[:1]])) is not None


def _formatted(arguments: Sequence[str]) -> str:
    template, *values = arguments
    rest = iter(values)
    text = _CONVERSION.sub(lambda _: next(rest, ""), template)
    return unescape_c("\n".join([text, *rest]))


def written(command: Command) -> list[tuple[str, str]]:
    """The files that it would fill with its input or a download, each with its content."""
    if command.program == "tee":
        return [(file, command.stdin) for file in split(command.arguments).operands]
    if command.program in ("curl", "wget"):
        return [(file, FETCHED) for file in _downloads(command)]
    return []


def _downloads(command: Command) -> list[str]:
    program = command.program
    named = "-o --output" if program == "curl" else "-O --output-document"
    options = split(command.arguments, f"{named} -H -X -d -u")
    if files := options.values(named):
        return [file for file in files if file != "-"]
    if program == "wget" or options.has("-O --remote-name"):
        return [url.partition("?")[0].rpartition("/")[2] for url in options.operands if "/" in url]
    return []
