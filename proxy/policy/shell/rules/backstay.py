"""An agent does not operate its own gate, by backstay's commands, admin API or files."""

import re
from collections.abc import Iterator

from proxy.policy.shell import paths
from proxy.policy.shell.command import ADMIN_TOKEN, FETCHED, MANY, UNKNOWN, Command
from proxy.policy.shell.options import split
from proxy.policy.shell.rules.check import Checks
from proxy.policy.shell.rules.matching import matching

RULE = "operate-gate"

_TOKEN_FILE = "admin.token"
_UNTOLD = f"[{UNKNOWN}{MANY}{FETCHED}]"
_LOCAL = rf"localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]|host\.docker\.internal|\A(?=:)|{_UNTOLD}"
_END = r"(?![\w.-])"
# Many apps have an /admin of their own, so the less a host tells, the more its path must.
_ADMIN_URL = re.compile(
    rf"(?::8787|backstay[^\s/]{{0,255}})(?:/v1/\.\.)?/+admin{_END}"
    rf"|(?:{_LOCAL})(?::\d+)?/+admin/(?:approvals|grants|reload|sessions|clients|events"
    rf"|openapi\.json|routes|status|targets|usage|whoami){_END}"
)
_ADMIN_PATH = re.compile(
    r"/admin/(?:approvals|grants|reload|sessions/[^\s/]"
    rf"|clients/[^\s/]{{1,255}}/(?:stop|resume){_END})"
)
_STATE = re.compile(
    r"(?:\.local/state|/var/lib|Application Support|AppData/Local)/backstay"
    r"(?:/?\Z|/(?:[*?]|admin|backstay\.db))"
    rf"|(?:backstay|\*|{_UNTOLD})/admin\.token{_END}"
)
# These tell of a file, or hold its name as text. `cd` would leave a later call nothing to name.
_NOT_READERS = frozenset({"[", "du", "echo", "gh", "git", "ls", "mkdir", "printf", "stat", "test"})
_SEARCHERS = frozenset({"ag", "egrep", "fgrep", "grep", "rg", "sed"})


def is_state(path: str) -> bool:
    """Whether this is the admin token's file, the state file, or their folder."""
    return _may_name_state(path) and _STATE.search(path) is not None


def is_in_code(text: str) -> bool:
    """Whether a program in another language names the admin API or the token's file."""
    return "admin" in text and (bool(_ADMIN_URL.search(text)) or f"backstay/{_TOKEN_FILE}" in text)


def reads_secrets(command: Command) -> bool:
    """For a program that runs no other."""
    program, told = command.program, " ".join([command.folder, *command.arguments])
    if ADMIN_TOKEN in told:
        return program not in ("[", "test")
    if program in _NOT_READERS or not _may_name_state(told):
        return False
    files = command.arguments
    if program in _SEARCHERS:
        options = split(files, "-e --regexp -A -B -C -m -g -t")
        files = options.operands[not options.has("-e --regexp") :]
    return any(is_state(paths.resolve(word, command.folder)) for word in files if word)


def _may_name_state(text: str) -> bool:
    return "backstay" in text or _TOKEN_FILE in text


def _request(command: Command) -> Iterator[str]:
    sent = "-d --data --data-raw --data-binary --json -e --referer -o --output"
    options = split(command.arguments, f"{sent} --url")
    urls = [*options.operands, *options.values("--url")]
    if any(_ADMIN_URL.search(url) or _ADMIN_PATH.search(url) for url in urls):
        yield RULE


def _printenv(command: Command) -> Iterator[str]:
    if "BACKSTAY_ADMIN_TOKEN" in command.arguments:
        yield RULE


CHECKS: Checks = {
    "backstay": matching(
        (RULE, "approvals (?:approve|deny|watch)|grants revoke"),
        (RULE, "sessions (?:cancel|stop|resume|unpin|delete)"),
        ("unreadable", f"(?:(?:approvals|grants|sessions) )?{_UNTOLD}+"),
    ),
    "curl curlie wget http https xh": _request,
    "printenv": _printenv,
}
