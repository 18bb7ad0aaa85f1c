"""The programs that run other commands, and what each would run."""

from collections.abc import Callable, Sequence
from functools import partial

from proxy.shell import packages, wrapping
from proxy.shell.command import Command
from proxy.shell.options import readings
from proxy.shell.windows import launchers
from proxy.shell.wrapping import Inner, Prefix

SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ash", "ksh", "mksh", "fish", "csh", "tcsh"})

_CONTAINER = Prefix(
    "-e --env --env-file -u --user -v --volume --mount -p --publish --name --network --net"
    " --platform -l --label -m --memory --cpus --gpus -h --hostname --add-host"
    " --cap-add --cap-drop --device --restart --pull --shm-size --tmpfs --ulimit --security-opt"
    " --volumes-from --pid --ipc --index",
    "-d -i -t -T -P -q --rm --detach --interactive --tty --init --privileged --read-only --build"
    " --service-ports --remove-orphans",
    operands=1,
    folder="-w --workdir",
    elsewhere=True,
    entrypoint="--entrypoint",
)
_NPX = Prefix(
    "-p --package -w --workspace",
    "-y --yes --no -q --quiet -s --silent --bun",
    script="-c --call",
    package=True,
)
_UV = Prefix(
    "-p --python -w --with --with-requirements --with-editable --from --extra --group --package"
    " --project --env-file --index",
    "-q --quiet -m --module -s --script -v --verbose -n -U --upgrade --frozen --locked --isolated"
    " --offline --active --all-extras --all-groups --all-packages --dev --exact --refresh",
    folder="--directory",
    package=True,
)
_TIMEOUT = Prefix(
    "-s --signal -k --kill-after", "-v --verbose --foreground --preserve-status", operands=1
)
_SSH = Prefix(
    "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w",
    "-A -a -C -f -g -N -n -q -T -t -v -X -x -Y",
    operands=1,
    joins=True,
    elsewhere=True,
    shell=True,
)

Wrapper = Callable[[Command, Sequence[str]], Inner]

WRAPPERS: dict[str, Wrapper] = {
    **dict.fromkeys(SHELLS, wrapping.shell),
    **dict.fromkeys(
        ("builtin", "busybox", "chronic", "coproc", "nohup", "setsid", "shx", "unbuffer"), Prefix()
    ),
    **dict.fromkeys(("k3s", "microk8s", "sail", "spring"), Prefix()),
    **dict.fromkeys(("gosu", "su-exec"), Prefix(operands=1)),
    **dict.fromkeys(("node", "tsx"), packages.installed_script),
    **dict.fromkeys(("timeout", "gtimeout"), _TIMEOUT),
    **dict.fromkeys(("bunx", "corepack", "npx", "pnpx", "pnx"), _NPX),
    **dict.fromkeys(
        ("python", "python3", *(f"python3.{n}" for n in range(8, 30))), packages.module
    ),
    **dict.fromkeys(("powershell", "pwsh"), launchers.powershell),
    ".": wrapping.source,
    "alias": wrapping.alias,
    "caffeinate": Prefix("-t -w"),
    "chroot": Prefix(operands=1, shell=True),
    "cmd": launchers.cmd,
    "command": Prefix(flags="-p", inert="-v -V"),
    "concurrently": wrapping.each_script,
    "cross-env": Prefix(),
    "cross-env-shell": Prefix(joins=True),
    "doas": Prefix("-u -C", shell=True),
    "dotenv": wrapping.dotenv,
    "env-cmd": Prefix("-f --file -e --environments"),
    "env": Prefix("-u --unset", "-i", script="-S --split-string", folder="-C --chdir"),
    "eval": wrapping.evaluated,
    "exec": Prefix("-a"),
    "fd": wrapping.fd,
    "find": wrapping.find,
    "flock": Prefix("-w --timeout -E", operands=1, script="-c --command"),
    "forfiles": launchers.forfiles,
    "gsudo": Prefix("-u --user -i --integrity"),
    "ionice": Prefix("-c -n", inert="-p"),
    "nice": Prefix("-n --adjustment"),
    "nix-shell": Prefix("-p -I -A", script="--run --command"),
    "nsenter": Prefix("-t --target", shell=True),
    "parallel": wrapping.parallel,
    "pkexec": Prefix("--user", shell=True),
    "pkgx": wrapping.pkgx,
    "robocopy": launchers.robocopy,
    "runuser": wrapping.su,
    "script": partial(wrapping.script_option, "-c --command"),
    "source": wrapping.source,
    "ssh": _SSH,
    "sshpass": Prefix("-p -f -d"),
    "stdbuf": Prefix("-i -o -e"),
    "strace": Prefix("-e -o -p -s -u -E -P"),
    "su": wrapping.su,
    "sudo": Prefix(
        "-u --user -g --group -h --host -p --prompt -C -R -r -T -t -U",
        "-A -b -E -H -i -k -n -P -S -s --login --non-interactive --preserve-env",
        folder="-D --chdir",
        inert="-l -v",
        shell=True,
    ),
    "systemd-run": Prefix(
        "-u --unit -p --property -E --setenv",
        "-P -q -t --collect --pipe --pty --quiet --scope --user --wait",
        folder="--working-directory",
    ),
    "taskset": Prefix(operands=1, inert="-p"),
    "time": Prefix("-f --format -o --output", "-l -p -v"),
    "trap": wrapping.trap,
    "unshare": Prefix(shell=True),
    "uvx": _UV,
    "watch": Prefix("-n --interval", "-c -d -t", joins=True),
    "wsl": Prefix(
        "-d --distribution -u --user --unregister -t --terminate", "-e --exec", folder="--cd"
    ),
    "xargs": wrapping.xargs,
    "xvfb-run": Prefix("-s --server-args -n -e -f"),
}

SUBCOMMAND_WRAPPERS: dict[str, dict[str, Wrapper]] = {
    **{
        engine: {
            f"{group}{verb}": _CONTAINER
            for group in ("", "compose ", "container ")
            for verb in ("exec", "run")
        }
        for engine in ("docker", "docker-compose", "podman", "podman-compose", "nerdctl")
    },
    **{
        client: {
            "exec": wrapping.after_dashes,
            "run": wrapping.after_dashes,
            "debug": wrapping.after_dashes,
        }
        for client in ("kubectl", "oc")
    },
    **{
        manager: {"run": Prefix("-n --name -p --prefix", folder="--cwd")}
        for manager in ("conda", "mamba", "micromamba")
    },
    **{tool: {"run": Prefix()} for tool in ("hatch", "pdm", "pipenv", "poetry", "rye")},
    **{tool: {"run": Prefix()} for tool in ("foreman", "honcho", "railway", "volta")},
    **{tool: {"run": wrapping.after_dashes} for tool in ("doppler", "dotenvx", "infisical", "op")},
    **{tool: {"exec": Prefix()} for tool in ("bundle", "bundler", "composer", "lerna", "nx")},
    **{tool: {"exec": Prefix()} for tool in ("asdf", "fnm", "nodenv", "pyenv", "rbenv")},
    **{tool: {"exec": Prefix(operands=1)} for tool in ("aws-vault", "direnv", "nvm")},
    **{tool: {"ssh console": wrapping.command_option} for tool in ("fly", "flyctl")},
    **{
        manager: {
            **dict.fromkeys(("exec", "dlx", "x"), _NPX),
            **dict.fromkeys(("*", "run *"), packages.script_or_program),
            "workspace": Prefix(operands=1, launcher=manager),
            "workspaces foreach": Prefix(launcher=manager),
        }
        for manager in ("pnpm", "yarn", "bun")
    },
    "npm": {"exec": _NPX, "x": _NPX},
    "backstay": {"run": Prefix("--budget --name -c --config --primary --fallback --presets --url")},
    "deno": {"run": _NPX, "x": _NPX},
    "pipx": {"run": Prefix("--spec --python", package=True)},
    "pixi": {"run": Prefix(), "exec": Prefix("-s --spec -c --channel")},
    "go": {"run": packages.go_package},
    "nix": {"develop": wrapping.nix, "shell": wrapping.nix, "run": Prefix(package=True)},
    "devbox": {"run": wrapping.after_dashes},
    "flox": {"activate": wrapping.after_dashes},
    "heroku": {"run": Prefix("-a --app -r --remote", joins=True, elsewhere=True)},
    "gcloud": {"compute ssh": wrapping.command_option},
    "vagrant": {"ssh": wrapping.command_option},
    "minikube": {"kubectl": Prefix(launcher="kubectl")},
    "git": {
        "bisect run": Prefix(),
        "rebase": partial(wrapping.script_option, "-x --exec"),
        "submodule foreach": Prefix(joins=True),
    },
    "tmux": dict.fromkeys(
        ("new", "new-session", "neww", "new-window", "splitw", "split-window"),
        Prefix("-e -F -l -n -p -s -t -x -y", "-A -d -h -P -v", folder="-c", joins=True),
    ),
    "mise": {"exec": wrapping.after_dashes, "x": wrapping.after_dashes},
    "uv": {"run": _UV, "tool run": _UV},
}
"""By program and subcommand. A `*` stands for any other word, which the wrapper gets too."""

_GROUPS = {
    (program, name.partition(" ")[0])
    for program, subcommands in SUBCOMMAND_WRAPPERS.items()
    for name in subcommands
    if " " in name
}

GLOBAL_OPTIONS = {
    **dict.fromkeys(
        ("docker", "docker-compose", "podman", "podman-compose", "nerdctl"),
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
"""Common options that take a value, and may come before a subcommand."""

_MANAGER_FLAGS = "-r --recursive -w --workspace-root -W -D -g --global -s --silent --parallel --bun"
"""Of the package managers that run any word, in which a package's name is no program."""


def inner(command: Command) -> Inner:
    """The commands and scripts that this one would run."""
    program = command.program
    if wrapper := WRAPPERS.get(program):
        yield from wrapper(command, command.arguments)
    elif program in SUBCOMMAND_WRAPPERS:
        yield from _under("", command, command.arguments)


def _under(group: str, command: Command, arguments: Sequence[str]) -> Inner:
    """`group` is the start of a subcommand's name, such as `compose ` for `compose exec`."""
    subcommands = SUBCOMMAND_WRAPPERS[command.program]
    flags = _MANAGER_FLAGS if "*" in subcommands else ""
    for options in readings(arguments, GLOBAL_OPTIONS.get(command.program, ""), flags):
        words = options.operands
        name = group + "".join(words[:1])
        if wrapper := subcommands.get(name):
            yield from wrapper(command, words[1:])
            return
        if (command.program, name) in _GROUPS:
            yield from _under(f"{name} ", command, words[1:])
            return
        if wrapper := subcommands.get(f"{group}*"):
            yield from wrapper(command, words)
