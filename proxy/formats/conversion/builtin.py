"""Tools that a vendor defines and the client runs.

A request only names them, since the vendor's models know them. Any other model must be told.
"""

from proxy.core.prompt import Tool, ToolKind
from proxy.formats.base import Json, members, objects, string
from proxy.formats.conversion.editing import given


def _field(kind: str, about: str, **more: object) -> Json:
    return {"type": kind, "description": about, **more}


def _text(about: str, **more: object) -> Json:
    return _field("string", about, **more)


def _object(*required: str, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


_TIMEOUT = _field("integer", "How many milliseconds to allow.")
_PATH = _text("The path of the file or directory.")
_EDITS = ["view", "create", "str_replace", "insert"]
_EDIT_FIELDS = {
    "view_range": _field(
        "array",
        "For view: the first and last line to show, from 1. A last line of -1 means the end.",
        items={"type": "integer"},
    ),
    "file_text": _text("For create: the whole content."),
    "old_str": _text("For str_replace: text that is in the file exactly once, whitespace and all."),
    "new_str": _text("For str_replace: what takes its place."),
    "insert_line": _field("integer", "For insert: the line to insert after, or 0 for the top."),
}
_INSERT_TEXT = _text("For insert: the text to add.")


def _files(commands: list[str], *required: str, **fields: Json) -> Json:
    command = _text("What to do.", enum=commands)
    return _object("command", *required, command=command, path=_PATH, **_EDIT_FIELDS | fields)


_BASH = (
    "Runs a command in a bash session, which keeps its directory and variables between calls. "
    "Commands cannot be interactive.",
    _object(
        command=_text("The command. Always give it, unless restarting."),
        restart=_field("boolean", "True to start a new session instead."),
    ),
)
_EDITING = "Shows a file with line numbers, lists a directory, or creates or edits a text file."
_EDITOR = _EDITING, _files(_EDITS, "path", insert_text=_INSERT_TEXT)
_OLD_EDITOR = (
    f"{_EDITING} undo_edit takes back the last change to a file.",
    _files([*_EDITS, "undo_edit"], "path", new_str=_text("For str_replace and insert: new text.")),
)
_MEMORY = (
    "Your notes, which outlast this conversation, as files under /memories. View that directory "
    "before you begin a task, and record your progress there. All but rename need a path.",
    _files(
        [*_EDITS, "delete", "rename"],
        insert_text=_INSERT_TEXT,
        old_path=_text("For rename: the present path."),
        new_path=_text("For rename: the new path."),
    ),
)

ANTHROPIC = {
    "bash_20241022": _BASH,
    "bash_20250124": _BASH,
    "text_editor_20241022": _OLD_EDITOR,
    "text_editor_20250124": _OLD_EDITOR,
    "text_editor_20250429": _EDITOR,
    "text_editor_20250728": _EDITOR,
    "memory_20250818": _MEMORY,
}
"""The description and schema of each type. Their calls are like any other tool's."""

_OPENAI = {
    "shell": (
        "Runs shell commands in order, and gives each one's output and exit code.",
        _object(
            "commands",
            commands=_field("array", "Whole command lines.", items={"type": "string"}),
            timeout_ms=_TIMEOUT,
            max_output_length=_field("integer", "The most characters of output to keep."),
        ),
    ),
    "local_shell": (
        "Runs one program, and gives its output.",
        _object(
            "command",
            command=_field(
                "array",
                'The program and its arguments. For shell syntax: ["bash", "-lc", "the line"].',
                items={"type": "string"},
            ),
            env=_field("object", "Variables to set.", additionalProperties={"type": "string"}),
            working_directory=_text("Where to run it."),
            timeout_ms=_TIMEOUT,
            user=_text("Whom to run it as."),
        ),
    ),
    "apply_patch": (
        "Creates, changes or deletes one file.",
        _object(
            "type",
            "path",
            type=_text("What to do.", enum=["create_file", "update_file", "delete_file"]),
            path=_text("The file's path."),
            diff=_text(
                "Needed unless deleting. To create: every line of the file, each after a +. "
                "To update: hunks that each begin with the line @@, followed by lines that start "
                "with a space (about three of unchanged context on each side), - (removed) or "
                "+ (added). No line numbers, file headers or *** Begin Patch."
            ),
        )
        | {"anyOf": [{"required": ["diff"]}, {"properties": {"type": {"const": "delete_file"}}}]},
    ),
}
INPUT_FIELDS = {"shell": "action", "local_shell": "action", "apply_patch": "operation"}
"""OpenAI's types, each with the field of its own kind of call that holds the input."""
CALLS = tuple(f"{name}_call" for name in INPUT_FIELDS)
OUTPUTS = tuple(f"{call}_output" for call in CALLS)

_FIXED: dict[str, Json] = {"local_shell": {"type": "exec", "env": {}}}


def is_local(environment: object) -> bool:
    return members(environment).get("type") in (None, "local")


def openai_tool(name: str, environment: object) -> Tool:
    about, schema = _OPENAI[name]
    for skill in objects(members(environment).get("skills")):
        title, use, path = (string(skill.get(key)) for key in ("name", "description", "path"))
        about += f"\n\nThe skill {title}: {use}\nTo use it, first read SKILL.md in {path}."
    return Tool(name, about, schema, kind=ToolKind.BUILTIN)


def known_arguments(name: str, arguments: Json) -> Json:
    """OpenAI refuses a history in which a call has any others."""
    known = _OPENAI[name][1]["properties"]
    return given({key: value for key, value in arguments.items() if key in known})


def call_input(name: str, arguments: Json) -> Json:
    return _FIXED.get(name, {}) | arguments
