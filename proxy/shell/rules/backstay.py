"""An agent does not operate its own gate, by backstay's commands, admin API or files."""

import re
from collections.abc import Iterator

from proxy.core.shell import Site
from proxy.shell import paths
from proxy.shell.command import ADMIN_TOKEN, FETCHED, MANY, UNKNOWN, Command
from proxy.shell.options import split
from proxy.shell.rules.check import ANYWHERE, Checks, matching

RULE = "operate-gate"

_TOKEN_FILE = "admin.token"
_UNTOLD = f"[{UNKNOWN}{MANY}{FETCHED}]"
_LOCAL = r"localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]|host\.docker\.internal"
_END = r"(?![\w.-])"
_ADMIN = re.compile(rf"(?:/v1/\.\.)?//?admin{_END}")
# Many apps have an /admin of their own, so the less a host tells, the more its path must.
_OPERATES = (
    rf"(?<!/api)(?<!/v\d)/admin/(?:(?:approvals|grants|reload){_END}|sessions/(?!session/)[^\s/]"
    rf"|clients/[^\s/]{{1,255}}/(?:stop|resume|keys){_END}"
    rf"|providers/[^\s/]{{1,255}}/(?:disable|enable){_END})"
)
_LINK = re.compile(rf"/approve/[0-9a-f]{{44}}{_END}")  # From a message, it decides a call.
_ADMIN_PATH = re.compile(f"{_OPERATES}|{_LINK.pattern}")
_ADMIN_URL = re.compile(
    rf"(?::8787|backstay[^\s/]{{0,255}}){_ADMIN.pattern}|(?:{_LOCAL})(?::\d+)?{_OPERATES}"
    rf"|{_UNTOLD}/admin/(?:sessions|clients|events|openapi\.json|providers|replicas|routes"
    r"|status|targets|usage|whoami)(?![\w./-])"
)
_VARIABLE = re.compile(r"(?:environ|env|ENV)(?:\.get)?\W{1,2}BACKSTAY_(ADMIN_TOKEN|URL)")
_TOKEN_IN_CODE = re.compile(r"backstay[/\\\s'\",]{1,8}admin\.token")
_STATE = re.compile(
    r"(?:\.local/state|/var/lib|Application Support|AppData/Local)/backstay"
    r"(?:/?\Z|/(?:[*?]|admin|backstay\.db))"
    rf"|(?:backstay|\*|{_UNTOLD})/admin\.token{_END}"
)
_WITHIN = re.compile(r"|-wal|/(?:[*?]|admin|backstay\.db).*")
_HTTP_CLIENTS = frozenset({"curl", "curlie", "http", "https", "wget", "xh"})
# These tell of a file, or hold its name as text. `cd` would leave a later call nothing to name.
_NOT_READERS = frozenset({"[", "du", "echo", "gh", "git", "ls", "mkdir", "printf", "stat", "test"})
_SEARCHERS = frozenset({"ag", "egrep", "fgrep", "grep", "jq", "rg", "sed", "yq"})


def is_state(path: str, site: Site) -> bool:
    """Whether this is the admin token's file, the state file, or their folder."""
    if path.startswith(site.paths):
        rests = (path.removeprefix(own) for own in site.paths if path.startswith(own))
        if any(map(_WITHIN.fullmatch, rests)):
            return True
    return _may_name_state(path) and _STATE.search(path) is not None


def is_secret(path: str, site: Site) -> bool:
    """For a file that is read. An earlier call may have gone into the state folder."""
    return path == _TOKEN_FILE or is_state(path, site)


def is_in_code(text: str, site: Site) -> bool:
    """Whether a program in another language names the admin API or its token."""
    variables = _VARIABLE.findall(text) if "BACKSTAY_" in text else ()
    if "ADMIN_TOKEN" in variables or _LINK.search(text):
        return True
    return "admin" in text and bool(
        _is_admin_url(text, site) or _TOKEN_IN_CODE.search(text) or (variables and "/admin" in text)
    )


def is_operated_by(command: Command, site: Site) -> bool:
    """For a program that runs no other."""
    if command.program in _HTTP_CLIENTS and _requests_admin(command, site):
        return True
    program, told = command.program, " ".join([command.folder, *command.arguments])
    if ADMIN_TOKEN in told:
        return program not in ("[", "test")
    if program in _NOT_READERS and "--no-index" not in command.arguments:
        return False
    if not (_may_name_state(told) or any(it.rpartition("/")[2] in told for it in site.paths)):
        return False
    files = command.arguments
    if program in _SEARCHERS:
        options = split(files, "-e --regexp -A -B -C -m -g -t")
        files = options.operands[not options.has("-e --regexp") :]
    # As in `curl -H @FILE` and `dd if=FILE`.
    names = (word.removeprefix("@").removeprefix("if=") for word in files if word)
    return any(is_secret(paths.resolve(name, command.folder), site) for name in names)


def _may_name_state(text: str) -> bool:
    return "backstay" in text or _TOKEN_FILE in text


def _is_admin_url(text: str, site: Site) -> bool:
    return _ADMIN_URL.search(text) is not None or any(
        text.endswith(site.addresses, 0, found.start()) for found in _ADMIN.finditer(text)
    )


def _requests_admin(command: Command, site: Site) -> bool:
    sent = "-d --data --data-raw --data-binary --json -e --referer -o --output"
    options = split(command.arguments, f"{sent} --url")
    urls = [*options.operands, *options.values("--url")]
    return any(_is_admin_url(url, site) or _ADMIN_PATH.search(url) for url in urls)


def _printenv(command: Command) -> Iterator[str]:
    if "BACKSTAY_ADMIN_TOKEN" in command.arguments:
        yield RULE


CHECKS: Checks = {
    "backstay": matching(
        (RULE, "approvals (?:approve|deny|watch)|grants revoke"),
        (RULE, "sessions (?:cancel|stop|resume|unpin|delete|budget)"),
        (RULE, "clients (?:create|update|delete)|keys (?:create|revoke)"),
        (RULE, "providers (?:disable|enable)|reload"),
        (RULE, rf"run {ANYWHERE}--presets\S*"),
        # A run's name may be the agent's own, whose cap it would then raise.
        (RULE, rf"run {ANYWHERE}(?:--name\S* {ANYWHERE}--budget|--budget\S* {ANYWHERE}--name)\S*"),
        ("unreadable", f"(?:(?:approvals|clients|grants|keys|providers|sessions) )?{_UNTOLD}+"),
    ),
    "printenv": _printenv,
}
