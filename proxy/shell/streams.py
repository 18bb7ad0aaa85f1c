"""What a command prints or downloads, as far as its text tells."""

import re
from collections.abc import Iterator, Sequence

from proxy.shell import find, paths
from proxy.shell.bash.words import unescape_c
from proxy.shell.command import FETCHED, OWN_JOB, UNKNOWN, Command
from proxy.shell.limits import MAX_PATH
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


def copies(command: Command) -> Iterator[tuple[str, str]]:
    """Each file that it would give another name, and that name. A target may be a folder."""
    if command.program not in ("cp", "install", "ln", "mv"):
        return
    options = split(command.arguments, "-t --target-directory -m --mode -o -g")
    *sources, target = [*options.operands, *options.values("-t --target-directory")] or [""]
    target = target[:MAX_PATH]
    for source in sources:
        yield source, target
        yield source, f"{target}/{source.rpartition('/')[2]}"


def _downloads(command: Command) -> list[str]:
    is_curl = command.program == "curl"
    named = "-o --output" if is_curl else "-O --output-document"
    into = "--output-dir" if is_curl else "-P --directory-prefix"
    options = split(command.arguments, f"{named} {into} -H -X -d -u")
    files = options.values(named)
    if files and not is_curl:  # wget then ignores its folder.
        return [file for file in files if file != "-"]
    if not is_curl or options.has("-O --remote-name --remote-name-all"):
        files += (it.partition("?")[0].rpartition("/")[2] for it in options.operands if "/" in it)
    folder = "".join(f"{it[:MAX_PATH]}/" for it in options.values(into)[-1:])
    return [folder + file for file in files if file != "-"]
