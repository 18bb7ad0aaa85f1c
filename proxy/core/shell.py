"""The rules of the `shell` approval preset. Operators write these names, so they never change."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from types import MappingProxyType


class Action(StrEnum):
    ASK = "ask"
    DENY = "deny"
    LOG = "log"


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    action: Action
    reason: str
    """One line, for the approver."""


TEMP_FOLDERS = (
    "/tmp",
    "/var/tmp",
    "/private/tmp",
    "/private/var/tmp",
    "/var/folders",
    "/private/var/folders",
    "%TEMP%",
)
"""`%TEMP%` stands for the user's own, wherever Windows puts it."""


@dataclass(frozen=True, slots=True)
class Site:
    """Where this proxy is, beyond where any is by default."""

    addresses: tuple[str, ...] = ()
    """How the start of a URL for it may end: in `:PORT`, or a host's name."""
    paths: tuple[str, ...] = ()
    """Its state folder and its state file."""
    scratch: tuple[str, ...] = TEMP_FOLDERS
    """Folders below which a named path may be deleted unasked."""


DEFAULT_SITE = Site()

_RULES = (
    Rule("wipe-root", Action.DENY, "Deletes everything under the root folder."),
    Rule("wipe-home", Action.DENY, "Deletes everything in a home folder."),
    Rule("format-disk", Action.DENY, "Formats or erases a disk."),
    Rule("overwrite-disk", Action.DENY, "Writes over a disk device."),
    Rule("shutdown", Action.DENY, "Shuts down or restarts the machine."),
    Rule("operate-gate", Action.DENY, "Operates backstay itself, or reads its admin token."),
    Rule("recursive-delete", Action.ASK, "Deletes a folder and everything in it."),
    Rule("bulk-delete", Action.ASK, "Deletes files that it does not name one by one."),
    Rule("loosen-permissions", Action.ASK, "Loosens permissions, or changes a whole tree's."),
    Rule("change-owner", Action.ASK, "Changes who owns files."),
    Rule("raw-write", Action.ASK, "Writes raw blocks, or changes partitions or volumes."),
    Rule("destructive-sql", Action.ASK, "Runs SQL that drops data or changes every row."),
    Rule("drop-database", Action.ASK, "Drops, resets or empties a database."),
    Rule("system-file", Action.ASK, "Changes a system file or a shell's start-up file."),
    Rule("credential-file", Action.ASK, "Changes a file that holds keys or credentials."),
    Rule("env-file", Action.ASK, "Changes an env file, which often holds secrets."),
    Rule("stop-service", Action.ASK, "Stops or restarts a service or a container."),
    Rule("kill-process", Action.ASK, "Kills processes."),
    Rule("downloaded-code", Action.ASK, "Runs code that it has just downloaded or decoded."),
    Rule("git-lose-work", Action.ASK, "Discards work that git may not be able to bring back."),
    Rule("git-rewrite-remote", Action.ASK, "Rewrites or deletes history on a remote."),
    Rule("sudo", Action.ASK, "Runs as root or as another user."),
    Rule("destroy-infrastructure", Action.ASK, "Destroys cloud, cluster or container resources."),
    Rule("remote-delete", Action.ASK, "Deletes data or secrets that a service holds."),
    Rule("delete-backup", Action.ASK, "Deletes backups or snapshots."),
    Rule("publish", Action.ASK, "Publishes a package or a release, or deploys to production."),
    Rule("merge", Action.ASK, "Merges a pull request."),
    Rule("unreadable", Action.ASK, "What it would run cannot be told from its text."),
)

SHELL_RULES: Mapping[str, Rule] = MappingProxyType({rule.name: rule for rule in _RULES})

UNREADABLE = SHELL_RULES["unreadable"]
UNSEEN_CODE = frozenset({UNREADABLE.name, "downloaded-code"})
"""A call that matches one of these could do anything, so it is granted only as its exact text."""
