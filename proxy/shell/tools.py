"""The names that agents give their shell tools."""

import re
from dataclasses import dataclass

SHELL_TOOLS = frozenset(
    {
        "bash",
        "cmd",
        "exec",
        "exec_command",
        "execute_bash",
        "execute_command",
        "execute_shell_command",
        "local_shell",
        "powershell",
        "pwsh",
        "run_command",
        "run_commands",
        "run_in_terminal",
        "run_shell_command",
        "run_terminal_cmd",
        "run_terminal_command",
        "sh",
        "shell",
        "shell_command",
        "shell_exec",
        "terminal",
        "write_stdin",
        "zsh",
    }
)
COMMAND_KEYS = ("command", "cmd", "commandline")

_TAKE_COMMANDS = frozenset(
    {"execute", "execute_cmd", "launch-process", "monitor", "run_cmd", "start_process"}
)
"""A tool of such a name is a shell only when it is given a command."""
_SOUNDS_LIKE_SHELL = re.compile(
    rf"bash|shell|terminal|(?:\A|[_-])ssh|[_-](?:{'|'.join(sorted(SHELL_TOOLS))})\Z"
)
_BATCHES = {"batch": "tool_calls", "parallel": "tool_uses"}
"""opencode's and OpenAI's tools for making several calls at once, and where each lists them."""
_NAMESPACE_END = re.compile(r"[./:]|__")
_OWN_NAMESPACES = ("functions.", "container.", "multi_tool_use.")


@dataclass(frozen=True, slots=True)
class NestedCall:
    """A call that another makes."""

    tool: str | None
    """None where it may be any."""
    arguments: object
    certain: bool = True
    """False if some of its arguments are computed, and so left out."""


def bare_name(tool: str) -> str:
    """`Bash`, `functions.bash` and `mcp__server__bash` are all `bash`."""
    return _NAMESPACE_END.split(tool)[-1].lower()


def is_shell_tool(name: str) -> bool:
    return bare_name(name) in SHELL_TOOLS


def calls_tools(name: str) -> bool:
    return bare_name(name) in ("exec", *_BATCHES)


def may_run_commands(name: str) -> bool:
    return is_shell_tool(name) or calls_tools(name) or _takes_commands(bare_name(name))


def runs_commands(name: str, arguments: object) -> bool:
    if is_shell_tool(name) or batched(name, arguments):
        return True
    given = arguments.items() if isinstance(arguments, dict) else ()
    has_command = any(value and key.lower() in (*COMMAND_KEYS, "commands") for key, value in given)
    return has_command and _takes_commands(bare_name(name))


def batched(name: str, arguments: object) -> list[tuple[str, object]]:
    """The calls in a batch, each as its tool and its arguments."""
    key = _BATCHES.get(bare_name(name))
    calls = arguments.get(key) if isinstance(arguments, dict) else None
    return [
        (str(call.get("tool", call.get("recipient_name"))), call.get("parameters"))
        for call in (calls if isinstance(calls, list) else ())
        if isinstance(call, dict)
    ]


def server_of(tool: str) -> str:
    """What tells where a tool runs, such as `mcp__prod__`. Empty for the agent's own tools."""
    tool, name = tool.lower(), bare_name(tool)
    # opencode joins a server's name to its tool's with one underscore.
    if name not in SHELL_TOOLS and _SOUNDS_LIKE_SHELL.search(name):
        return tool
    namespace = tool.removesuffix(name)
    return "" if namespace in _OWN_NAMESPACES else namespace


def _takes_commands(name: str) -> bool:
    return name in _TAKE_COMMANDS or _SOUNDS_LIKE_SHELL.search(name) is not None
