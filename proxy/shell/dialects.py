"""Which shell a script is for. On Windows, agents give any of them to a tool named `shell`."""

import re
from enum import Enum, auto

from proxy.config.patterns import linear_pattern


class Dialect(Enum):
    BASH = auto()
    POWERSHELL = auto()
    CMD = auto()


NAMED = {"powershell": Dialect.POWERSHELL, "pwsh": Dialect.POWERSHELL, "cmd": Dialect.CMD}
"""By the name of a program or a tool."""

_VERBS = (
    "Add|Clear|Compress|ConvertFrom|ConvertTo|Copy|Disable|Drop|Enable|Expand|Export|ForEach|Format"
    "|Get|Import|Initialize|Install|Invoke|Join|Measure|Move|New|Out|Publish|Push|Remove|Rename"
    "|Reset|Resolve|Restart|Select|Set|Sort|Split|Start|Stop|Test|Uninstall|Unregister|Where|Write"
)
_NOUNS = "item|childitem|content|location|process|service|computer|volume|disk|expression|object"
_START = r"(?:^|[;&|({=])[ \t@]*+"
_WORDS = r"(?:[^\s;&|]++[ \t]++){0,16}?"
_END = r"(?![^\s;&|)}])"

_TEXT = re.compile(
    r"""<<-?[ \t]*+['"\\]?(\w{1,40}+).*?(?:^\t*+\1$|\Z)|(?<!\S)#[^\n]*+|'[^']*+'?"""
    r"""|"(?:[^"\\]|\\.)*+"?""",
    re.DOTALL | re.MULTILINE,
)
_POWERSHELL = re.compile(
    rf"{_START}(?:(?:{_VERBS})-(?:[A-Z]\w++|(?i:{_NOUNS})){_END}|(?i:(?:{_VERBS})-(?:{_NOUNS})"
    rf"|invoke-(?:webrequest|restmethod)|gci|ri|iwr|irm|spps|cmd(?:\.exe)? /[cdks]){_END}"
    rf"|(?i:(?:rm|rmdir|rd|del|erase)[ \t]++{_WORDS}-(?:rec\w*+|fo\w*+|path|whatif)){_END}"
    r"|(?i:iex ?[($\"]|(?:curl|wget) [^;&|\n]{0,500}?(?<= )-method |foreach ?\(\$)|\$\w++ = )"
    r"|(?i:\$env:\w|\| ?iex$)|\[[A-Za-z][\w.]++\]::\w|^& ",
    re.MULTILINE,
)
_CMD = re.compile(
    rf"{_START}(?:(?:rd|rmdir|del|erase)(?=[ \t/])[ \t]*+{_WORDS}(?:/[sqfp])++{_END}"
    r"|(?:del|erase|move|copy|type) [^\s\\]*+\\\S|xcopy |if (?:not )?exist |(?:cd|for) /[dfrl] \S"
    r"|for %|echo off$)|%[a-z]{3,20}+%\\",
    re.MULTILINE | re.IGNORECASE,
)
_DRIVE = re.compile(r"(?<![^\s=])(?:[A-Za-z]:|\.|\.\.|~)\\(?![.(|])")
_POSIX = re.compile(
    r"[;\n][ \t]*+(?:then|done|fi|esac)\b|<<|/dev/null|(?:^|[;&|])[ \t]*+(?:export )?\w++=",
    re.MULTILINE,
)
_HINT = (
    rf"(?im)[\\%]|(?:{_VERBS})-|\]::|\$env:|\$\w+ = |^& |/[sqfpcdkrl]\b"
    r"|-(?:rec|fo|path|whatif|method)|\b(?:gci|ri|iwr|irm|iex|spps|foreach|exist|off|xcopy)\b"
)
"""Without one of these there is no need to look closer."""


def dialects_of(script: str) -> tuple[Dialect, ...]:
    """Each that it may be in. What stands in quotes, comments or here-documents is no sign."""
    if not linear_pattern(_HINT).search(script.encode(errors="replace")):
        return (Dialect.BASH,)
    code = _TEXT.sub(_blank, script)
    is_posix = _POSIX.search(code) is not None
    if _POWERSHELL.search(code):
        return (Dialect.BASH, Dialect.POWERSHELL) if is_posix else (Dialect.POWERSHELL,)
    if _CMD.search(code):
        mixed = is_posix or "; " in code or "$(" in code
        return (Dialect.BASH, Dialect.CMD) if mixed else (Dialect.CMD,)
    if _DRIVE.search(code) and not is_posix:
        return (Dialect.BASH, Dialect.POWERSHELL)
    return (Dialect.BASH,)


def _blank(text: re.Match[str]) -> str:
    if text[1]:
        return "<<"
    # Only PowerShell expands this, so it tells as much as a path with a backslash does.
    return '" .\\"' if text[0][:6].lower() == '"$env:' else '""'
