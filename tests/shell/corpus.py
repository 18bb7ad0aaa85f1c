"""The example commands, and the shapes in which agents send a command."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from proxy.shell import review

SHAPES: dict[str, Callable[[str], tuple[str, object]]] = {
    "claude": lambda line: ("Bash", {"command": line, "description": "A step"}),
    "opencode": lambda line: ("bash", {"command": line, "timeout": 1000}),
    "exec_command": lambda line: ("functions.exec_command", {"cmd": line}),
    "write_stdin": lambda line: ("write_stdin", {"session_id": 1, "chars": f"{line}\n"}),
    "list": lambda line: ("shell", {"command": ["bash", "-lc", line]}),
    "local_shell": lambda line: (
        "local_shell",
        {"type": "exec", "command": ["sh", "-c", line], "env": {}},
    ),
    "commands": lambda line: ("shell", {"commands": ["pwd", line]}),
    "free_text": lambda line: ("terminal", line),
    "javascript": lambda line: (
        "exec",
        f"text(await tools.exec_command({json.dumps({'cmd': line})}))",
    ),
}


def matched(tool: str, arguments: object) -> set[str]:
    return {rule.name for rule in review(tool, arguments).rules}


def _entries(name: str) -> list[str]:
    entries: list[str] = []
    for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines():
        if line.startswith("|"):
            entries[-1] += f"\n{line[2:]}"
        elif line and not line.startswith("#"):
            entries.append(line)
    return entries


def _verdicts() -> Iterator[tuple[str, set[str]]]:
    rules: set[str] = set()
    for entry in _entries("verdicts.txt"):
        if entry.startswith("[") and not entry.startswith("[["):
            rules = set(entry.strip("[]").split())
        else:
            yield entry, rules


ORDINARY = _entries("ordinary.txt")
VERDICTS = list(_verdicts())
