"""From a tool's arguments, in each agent's shape, to the commands that they hold."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from proxy.shell.command import program_of
from proxy.shell.dialects import NAMED, Dialect
from proxy.shell.limits import MAX_LENGTH, UnreadableError
from proxy.shell.tools import (
    COMMAND_KEYS,
    NestedCall,
    bare_name,
    batched,
    calls_tools,
    may_run_commands,
    runs_commands,
)
from proxy.shell.wrappers import SHELLS

_COMMAND_KEYS = (*COMMAND_KEYS, "script", "input")
_FOLDER_KEYS = ("workdir", "cwd", "working_directory", "directory", "dir_path")
_REMARKS = frozenset(
    {
        "description",
        "explanation",
        "justification",
        "max_output_length",
        "max_output_tokens",
        "timeout",
        "timeout_ms",
        "yield_time_ms",
    }
)
"""Fields that have no bearing on what runs."""
_KEYS_AS_LINES = str.maketrans("\r\x03\x04", "\n\n\n")
_EDITING_KEYS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


@dataclass(frozen=True, slots=True)
class ShellInput:
    command: str | Sequence[str]
    """A command line, or a program and its arguments."""
    folder: str = "."
    typed: bool = False
    """It is typed into a process that is already running."""
    dialect: Dialect | None = None
    """None where neither the tool nor the call names its shell."""


@dataclass(frozen=True, slots=True)
class ShellCall:
    steps: Sequence[ShellInput]
    text: str
    """A bare command line, or else a form that starts with `#` and says which form it is."""
    readable: bool = True
    nested: Sequence[NestedCall] = ()


def read_call(tool: str, arguments: object) -> ShellCall:
    name = bare_name(tool)
    if batched(name, arguments):
        return _read_batch(name, arguments)
    if isinstance(arguments, str):
        if name == "exec":
            return _read_javascript(arguments)
        arguments = {"chars" if name == "write_stdin" else "command": arguments}
    elif isinstance(arguments, list):
        arguments = {"command": arguments}
    if not isinstance(arguments, dict):
        raise UnreadableError("the arguments are not an object")
    fields = {key: value for key, value in arguments.items() if key not in _REMARKS}
    # A custom tool that is offered to a model as a function gets its text in `input`.
    if name == "exec" and list(fields) == ["input"] and isinstance(fields["input"], str):
        return _read_javascript(fields["input"])
    call = _read_keys(fields) if name == "write_stdin" else _read_fields(name, fields)
    _check_length(sum(len(part) for step in call.steps for part in _parts(step.command)))
    return call


def _parts(command: str | Sequence[str]) -> Sequence[str]:
    return [command] if isinstance(command, str) else command


def _check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise UnreadableError("too long")


def _read_keys(fields: Mapping[str, object]) -> ShellCall:
    keys = fields.get("chars", "")
    if not isinstance(keys, str):
        raise UnreadableError("the keys are not text")
    lines = keys.translate(_KEYS_AS_LINES)
    readable = not _EDITING_KEYS.search(lines) and fields.keys() <= {"chars", "session_id"}
    return ShellCall([ShellInput(lines, typed=True)], spell_out("write_stdin", fields), readable)


def _read_fields(name: str, fields: Mapping[str, object]) -> ShellCall:
    if fields == {"restart": True}:
        return ShellCall((), spell_out(name, fields))
    given = {key: value for key, value in fields.items() if value is not None}
    folders = [value for key, value in given.items() if key.lower() in _FOLDER_KEYS]
    folder = str(folders[0]) if folders else "."
    keys = [key for key in given if key.lower() in _COMMAND_KEYS]
    commands = [_command(given[key], given.get("args")) for key in keys]
    if "commands" in given:
        commands += _listed(given["commands"])
    if not commands:
        raise UnreadableError("no command")
    shell = program_of(str(given.get("shell", name if name in NAMED else "sh")))
    steps = [ShellInput(command, folder, dialect=NAMED.get(shell)) for command in commands]
    readable = shell in SHELLS or shell in NAMED

    line = given[keys[0]] if len(keys) == len(commands) == 1 else None
    if not isinstance(line, str):
        return ShellCall(steps, spell_out(name, given), readable)
    context = {key: value for key, value in given.items() if key != keys[0]}
    if context or line.startswith("#"):
        line = f"# with {_as_json(context)}\n{line}"
    return ShellCall(steps, line, readable)


def _command(value: object, more: object) -> str | Sequence[str]:
    arguments = _strings(more) if more else []
    if isinstance(value, str):
        return f"{value} {shlex.join(arguments)}" if arguments else value
    words = [*_strings(value), *arguments]
    # Models put a whole line in a list of one, and some agents run it as a line.
    return words[0] if len(words) == 1 else words


def _listed(value: object) -> list[str | Sequence[str]]:
    """Each is a line, or an object with a program and its arguments."""
    if not isinstance(value, list):
        raise UnreadableError("not a list")
    return [
        _command(it.get("command"), it.get("args")) if isinstance(it, dict) else _strings([it])[0]
        for it in value
    ]


def _strings(value: object) -> list[str]:
    if not (isinstance(value, list) and value and all(isinstance(item, str) for item in value)):
        raise UnreadableError("not a list of strings")
    return value


def _read_javascript(source: str) -> ShellCall:
    from proxy.shell.javascript import COMPUTED, read_script

    _check_length(len(source))
    script = read_script(source)
    readable, exact = script.complete, len(script.calls) == 1 and not script.has_constants
    nested = []
    for tool, arguments in script.calls:
        certain = arguments is not COMPUTED
        if not certain:
            readable &= not may_run_commands(tool)
        elif isinstance(arguments, dict):
            computed = {key for key, value in arguments.items() if value is COMPUTED}
            arguments = {key: value for key, value in arguments.items() if key not in computed}
            exact &= computed <= _REMARKS
            certain = computed <= {"session_id", *_REMARKS}
            if computed - {"session_id", *_REMARKS, *_FOLDER_KEYS}:
                has_command = dict.fromkeys(computed, True) | arguments
                readable &= not runs_commands(tool, has_command)
        nested.append(NestedCall(tool, arguments, certain))
    calls, all_read = _read_nested(nested)
    readable &= all_read
    if not script.complete:
        names = filter(str.isidentifier, sorted(script.names))
        nested += (NestedCall(name, COMPUTED, certain=False) for name in (None, *names))
    if readable and exact and calls:
        return replace(calls[0], nested=nested)
    steps = [step for call in calls for step in call.steps]
    return ShellCall(steps, f"# javascript\n{source}", readable, nested)


def _read_batch(tool: str, arguments: object) -> ShellCall:
    nested = [NestedCall(*each) for each in batched(tool, arguments)]
    calls, readable = _read_nested(nested)
    steps = [step for call in calls for step in call.steps]
    return ShellCall(steps, spell_out(tool, arguments), readable, nested)


def _read_nested(nested: Sequence[NestedCall]) -> tuple[list[ShellCall], bool]:
    """Those that run commands, and whether all of them could be read."""
    calls, readable = [], True
    for each in nested:
        if each.tool and runs_commands(each.tool, each.arguments):
            try:
                if calls_tools(each.tool):
                    raise UnreadableError("calls within calls within a call")
                calls.append(read_call(each.tool, each.arguments))
            except UnreadableError:
                readable = False
    return calls, readable and all(call.readable for call in calls)


def spell_out(tool: str, arguments: object) -> str:
    """The text of a call that is not one command line."""
    return f"# call {_as_json([bare_name(tool), arguments])}"


def _as_json(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    except (RecursionError, TypeError, ValueError):
        return " ".join(_flattened(value))


def _flattened(value: object) -> Iterator[str]:
    """For what is too deep for JSON: each container as its size, followed by its items."""
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if not isinstance(value, dict | list):
            yield hex(value) if isinstance(value, int) else repr(value)
            continue
        yield f"{type(value).__name__}({len(value)})"
        if id(value) not in seen:
            seen.add(id(value))
            items = (
                [p for pair in value.items() for p in pair] if isinstance(value, dict) else value
            )
            waiting.extend(reversed(items))
