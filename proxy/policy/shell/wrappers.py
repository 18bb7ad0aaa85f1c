"""Commands that run other commands: what each one would run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from proxy.policy.shell import paths
from proxy.policy.shell.command import FETCHED, MANY, UNKNOWN, Command, is_known
from proxy.policy.shell.options import split

SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ash", "ksh", "mksh", "fish", "csh", "tcsh"})
STANDARD_INPUT = frozenset({"-", "/dev/stdin", "/dev/fd/0"})


@dataclass(frozen=True, slots=True)
class Script:
    """Text that a shell would read."""

    text: str
    folder: str
    stdin: str = ""
    parameters: Sequence[str] = ()
    """`$0`, `$1` and so on."""


Inner = Iterator[Command | Script]


@dataclass(frozen=True, slots=True)
class Prefix:
    """A wrapper of the usual form: its options, then perhaps operands, then a command."""

    valued: str = ""
    """The options that take a value."""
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

    def __call__(self, command: Command, arguments: Sequence[str]) -> Inner:
        valued = f"{self.valued} {self.script} {self.folder}"
        options = split(arguments, valued, leading=True)
        if self.operands and options.operands:
            later = split(options.operands[self.operands :], valued, leading=True)
            options.given.update(later.given)
            options.operands = later.operands
        if any(name in options.given for name in self.inert.split()):
            return
        folder = "." if self.elsewhere else command.folder
        for path in options.values(self.folder):
            folder = paths.enter(path, folder)
        words = _without_settings(options.operands)
        if scripts := options.values(self.script):
            yield from (Script(" ".join([text, *words]), folder, command.stdin) for text in scripts)
        elif words and self.joins:
            yield Script(" ".join(words), folder, command.stdin)
        elif words:
            yield replace(command, words=words, folder=folder)
        elif self.shell:
            yield Script(command.stdin, folder)


def _without_settings(words: Sequence[str]) -> Sequence[str]:
    for index, word in enumerate(words):
        if word != "-" and not ("=" in word and word.partition("=")[0].isidentifier()):
            return words[index:]
    return ()


def _shell(command: Command, arguments: Sequence[str]) -> Inner:
    dashed = ["-o" if word in ("+o", "+O") else word for word in arguments]
    dashed = [word for word in dashed if not (word.startswith("+") and word[1:].isalpha())]
    options = split(dashed, "-o -O --rcfile --init-file", leading=True)
    operands = options.operands
    if "-n" in options.given or options.has("--version --help"):
        return
    if "-c" in options.given or "--command" in options.given:
        text, *parameters = [*options.values("--command"), *operands] or [UNKNOWN]
        yield Script(text, command.folder, command.stdin, parameters)
    elif "-s" in options.given or not operands:
        yield Script(command.stdin, command.folder)
    else:
        yield from _source(command, operands)


def _source(command: Command, arguments: Sequence[str]) -> Inner:
    if arguments and arguments[0] in STANDARD_INPUT:
        yield Script(command.stdin, command.folder)
    elif arguments and arguments[0] in (UNKNOWN, MANY):
        yield Script(UNKNOWN, command.folder)


def _eval(command: Command, arguments: Sequence[str]) -> Inner:
    yield Script(
        " ".join(word for word in arguments if word != "--"), command.folder, command.stdin
    )


def _trap(command: Command, arguments: Sequence[str]) -> Inner:
    yield from (Script(text, command.folder) for text in split(arguments).operands[:1])


def _alias(command: Command, arguments: Sequence[str]) -> Inner:
    yield from (Script(word.partition("=")[2], command.folder) for word in arguments)


def _su(command: Command, arguments: Sequence[str]) -> Inner:
    options = split(arguments, "-c --command -s --shell -g -G -u --user")
    if options.has("-u --user"):
        yield replace(command, words=options.operands or ["true"])
    else:
        scripts = options.values("-c --command") or [command.stdin]
        yield from (Script(text, command.folder) for text in scripts)


def _xargs(command: Command, arguments: Sequence[str]) -> Inner:
    valued = "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs"
    options = split(arguments, valued, leading=True)
    words = options.operands or ["echo"]
    holes = options.values("-I -J --replace") or (["{}"] if options.has("-i --replace") else [])
    if holes and holes[0]:
        item = FETCHED if FETCHED in command.stdin else UNKNOWN
        words = [word.replace(holes[0], item) for word in words]
    elif is_known(command.stdin) and command.stdin:
        words += command.stdin.split()
    else:
        words.append(FETCHED if FETCHED in command.stdin else MANY)
    yield Command(words, "", command.folder, repeated=True)


def _parallel(command: Command, arguments: Sequence[str]) -> Inner:
    words = split(arguments, "-j --jobs -n -N -a -S --colsep", leading=True).operands
    end = words.index(":::") if ":::" in words else len(words)
    if end:
        text = " ".join([*words[:end], MANY]).replace("{}", MANY)
        yield Script(text, command.folder)
    else:
        yield Script("\n".join(words[1:]) or command.stdin, command.folder)


def _executed(command: Command, arguments: Sequence[str], starters: Sequence[str]) -> Inner:
    rest = iter(arguments)
    for word in rest:
        if word in starters:
            words = []
            while (word := next(rest, ";")) not in (";", "+"):
                words.append(word.replace("{}", UNKNOWN))
            if words:
                yield Command(words, "", command.folder, repeated=True)


def _find(command: Command, arguments: Sequence[str]) -> Inner:
    return _executed(command, arguments, ("-exec", "-execdir", "-ok", "-okdir"))


def _fd(command: Command, arguments: Sequence[str]) -> Inner:
    return _executed(command, [*arguments, MANY], ("-x", "-X", "--exec", "--exec-batch"))


def _after_dashes(command: Command, arguments: Sequence[str]) -> Inner:
    if "--" in arguments[:-1]:
        yield replace(command, words=arguments[arguments.index("--") + 1 :])


_CONTAINER = Prefix(
    "-e --env --env-file -u --user -v --volume --mount -p --publish --name --network --net"
    " --platform --entrypoint -l --label -m --memory --cpus --gpus -h --hostname --add-host"
    " --cap-add --cap-drop --device --restart --pull --shm-size --tmpfs --ulimit --security-opt"
    " --volumes-from --pid --ipc --index",
    operands=1,
    folder="-w --workdir",
    elsewhere=True,
)
_NPX = Prefix("-p --package -w --workspace", script="-c --call")
_UV = Prefix(
    "-p --python -w --with --with-requirements --with-editable --from --extra --group --package"
    " --project --env-file --index",
    folder="--directory",
)
_SSH_OPTIONS = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w"

Wrapper = Callable[[Command, Sequence[str]], Inner]

WRAPPERS: dict[str, Wrapper] = {
    **dict.fromkeys(SHELLS, _shell),
    **dict.fromkeys(
        ("builtin", "busybox", "chronic", "coproc", "nohup", "setsid", "unbuffer"), Prefix()
    ),
    ".": _source,
    "alias": _alias,
    "bunx": _NPX,
    "caffeinate": Prefix("-t -w"),
    "chroot": Prefix(operands=1, shell=True),
    "command": Prefix(inert="-v -V"),
    "cross-env": Prefix(),
    "doas": Prefix("-u -C", shell=True),
    "dotenv": _after_dashes,
    "env": Prefix("-u --unset", script="-S --split-string", folder="-C --chdir"),
    "eval": _eval,
    "exec": Prefix("-a"),
    "fd": _fd,
    "find": _find,
    "flock": Prefix("-w --timeout -E", operands=1, script="-c --command"),
    "ionice": Prefix("-c -n", inert="-p"),
    "nice": Prefix("-n --adjustment"),
    "nix-shell": Prefix("-p -I -A", script="--run --command"),
    "npx": _NPX,
    "nsenter": Prefix("-t --target", shell=True),
    "parallel": _parallel,
    "pkexec": Prefix("--user", shell=True),
    "runuser": _su,
    "source": _source,
    "ssh": Prefix(_SSH_OPTIONS, operands=1, joins=True, elsewhere=True, shell=True),
    "sshpass": Prefix("-p -f -d"),
    "stdbuf": Prefix("-i -o -e"),
    "strace": Prefix("-e -o -p -s -u -E -P"),
    "su": _su,
    "sudo": Prefix(
        "-u --user -g --group -h --host -p --prompt -C -R -r -T -t -U",
        folder="-D --chdir",
        inert="-l -v",
        shell=True,
    ),
    "taskset": Prefix(operands=1, inert="-p"),
    "time": Prefix("-f --format -o --output"),
    "timeout": Prefix("-s --signal -k --kill-after", operands=1),
    "trap": _trap,
    "unshare": Prefix(shell=True),
    "uvx": _UV,
    "watch": Prefix("-n --interval", joins=True),
    "xargs": _xargs,
    "xvfb-run": Prefix("-s --server-args -n -e -f"),
}

SUBCOMMAND_WRAPPERS: dict[str, dict[str, Wrapper]] = {
    **{
        engine: {
            f"{group}{verb}": _CONTAINER
            for group in ("", "compose ", "container ")
            for verb in ("exec", "run")
        }
        for engine in ("docker", "docker-compose", "podman", "nerdctl")
    },
    **{
        client: {"exec": _after_dashes, "run": _after_dashes, "debug": _after_dashes}
        for client in ("kubectl", "oc")
    },
    **{
        manager: {"run": Prefix("-n --name -p --prefix", folder="--cwd")}
        for manager in ("conda", "mamba", "micromamba")
    },
    **{tool: {"run": Prefix()} for tool in ("hatch", "pdm", "pipenv", "pipx", "pixi", "poetry")},
    **{tool: {"exec": _NPX, "dlx": _NPX, "x": _NPX} for tool in ("npm", "pnpm", "yarn", "bun")},
    "bundle": {"exec": Prefix()},
    "direnv": {"exec": Prefix(operands=1)},
    "git": {"bisect run": Prefix(), "submodule foreach": Prefix(joins=True)},
    "mise": {"exec": _after_dashes, "x": _after_dashes},
    "uv": {"run": _UV, "tool run": _UV},
}

GLOBAL_OPTIONS = {
    **dict.fromkeys(
        ("docker", "docker-compose", "podman", "nerdctl"),
        "-H --host -c --context --config -f --file -p --project-name --profile --env-file"
        " --project-directory",
    ),
    **dict.fromkeys(
        ("kubectl", "oc", "helm"),
        "-n --namespace --context --kube-context --kubeconfig --cluster --user -s --server --as",
    ),
    **dict.fromkeys(("npm", "pnpm", "yarn"), "-F --filter -C --dir --cwd --prefix --workspace"),
    "aws": "--profile --region --endpoint-url --output",
    "git": "-C -c --git-dir --work-tree --namespace",
    "systemctl": "-H --host -M --machine -t --type -s --signal",
    "uv": "--directory --project",
}
"""The options with a value that may come before a subcommand."""


def inner(command: Command) -> Inner:
    """The commands and scripts that this one would run."""
    program = command.program
    if wrapper := WRAPPERS.get(program):
        yield from wrapper(command, command.arguments)
    elif subcommands := SUBCOMMAND_WRAPPERS.get(program):
        rest, names = command.arguments, []
        for _ in range(2):
            rest = split(rest, GLOBAL_OPTIONS.get(program, ""), leading=True).operands
            names += rest[:1]
            rest = rest[1:]
            if wrapper := subcommands.get(" ".join(names)):
                yield from wrapper(command, rest)
                return
