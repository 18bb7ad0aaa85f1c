"""The names that agents give their shell tools."""

import re

SHELL_TOOLS = frozenset(
    {
        "bash",
        "exec",
        "exec_command",
        "execute_bash",
        "execute_command",
        "execute_shell_command",
        "local_shell",
        "run_command",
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

_NAMESPACE_END = re.compile(r"[./:]|__")


def bare_name(tool: str) -> str:
    """`Bash`, `functions.bash` and `mcp__server__bash` are all `bash`."""
    return _NAMESPACE_END.split(tool)[-1].lower()


def is_shell_tool(name: str) -> bool:
    return bare_name(name) in SHELL_TOOLS
