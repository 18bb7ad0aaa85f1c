"""Scripted tool calls, fitted to the tools that a request offers."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from proxy.simulator.steps import Call
from proxy.simulator.wire import Json

_SHELLS: dict[str, Callable[[str], Json | str]] = {
    "Bash": lambda line: {"command": line},
    "bash": lambda line: {"command": line, "description": "Runs the scripted command"},
    "run_shell_command": lambda line: {"command": line},
    "shell_command": lambda line: {"command": line},
    "exec_command": lambda line: {"cmd": line},
    "exec": lambda line: f"text((await tools.exec_command({json.dumps({'cmd': line})})).output)",
    "shell": lambda line: {"command": ["sh", "-c", line]},
}
"""Each agent's shell tool, and its arguments for a command line."""
_GROUPS = ("tools", "toolConfig", "toolSpec", "function", "custom", "functionDeclarations")


@dataclass(frozen=True, slots=True)
class Calling:
    tool: str | None
    """None for whichever shell is offered, and then `arguments` is a command line."""
    arguments: Json | str

    def fitted_to(self, request: Json) -> Call | None:
        """None if the request offers no tool that would do."""
        offered = dict(_tools_in([request.get(key) for key in (*_GROUPS, "input")]))
        tool, arguments = self.tool, self.arguments
        if tool is None and (tool := next((it for it in _SHELLS if it in offered), None)):
            arguments = _SHELLS[tool](str(arguments))
        if tool is None or not offered:
            return None
        if isinstance(arguments, str) and offered.get(tool) != "custom":
            arguments = {"input": arguments}  # As a free-text tool is offered in other formats.
        return Call(tool, arguments, custom=isinstance(arguments, str))


def _tools_in(value: object) -> Iterator[tuple[str, object]]:
    """Each name, with its type where the format gives one."""
    if isinstance(value, list):
        for item in value:
            yield from _tools_in(item)
    elif isinstance(value, dict):
        is_call = "call_id" in value
        if isinstance(name := value.get("name"), str) and not is_call:
            yield name, value.get("type")
        for key in _GROUPS:
            for name, kind in _tools_in(value.get(key)):
                yield name, key if key == "custom" else kind
