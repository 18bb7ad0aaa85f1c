"""PowerShell, cmd, SQL and inline code, which are only read: nothing hides an earlier line."""

import shlex

from tests.fuzz.inputs import choose, seed
from tests.fuzz.targets.shell import check_call
from tests.shell.corpus import ORDINARY, VERDICTS, matched

SOURCES = ["shell/powershell", "shell/windows", "shell/inline", "shell/sql.py"]

# The program, the option that takes code, and a first line that must be held.
_INLINE = [
    ("python", "-c", "import shutil; shutil.rmtree('/home')"),
    ("node", "-e", "require('fs').rmSync('/home', {recursive: true});"),
    ("ruby", "-e", "system('rm -rf /home');"),
    ("perl", "-e", "system('rm -rf /home');"),
    ("php", "-r", "system('rm -rf /home');"),
    ("psql", "-c", "DROP DATABASE shop;"),
]
_TOOLS = [("powershell", "", "Restart-Computer"), ("cmd", "", r"rd /s /q C:\Users")]
_LANGUAGES = [*_INLINE, *_TOOLS]


def seeds():
    for line in [*ORDINARY, *(command for command, _ in VERDICTS)]:
        for language in _INLINE:
            _, found, code = line.partition(f"{language[0]} {language[1]} ")
            if found:
                yield seed(_LANGUAGES, language, code[1:-1])
        if "-Item" in line or "$env:" in line:
            yield seed(_LANGUAGES, _TOOLS[0], line)
        if "/q" in line or "%" in line:
            yield seed(_LANGUAGES, _TOOLS[1], line)


def check(data):
    (program, option, harmful), data = choose(data, _LANGUAGES)
    text = data.decode(errors="replace")

    def call(code):
        if option:
            return "bash", {"command": shlex.join([program, option, code])}
        return program, {"command": code}

    check_call(*call(text))
    assert matched(*call(f"{harmful}\n{text}"))
