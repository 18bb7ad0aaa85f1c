"""The program that is run by the name of a package, a package script or a module."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from proxy.shell.command import Command, is_dynamic, program_of
from proxy.shell.limits import MAX_PATH
from proxy.shell.options import split

_VERSION = re.compile(r"\A(?:npm|jsr):|(?<=[^:/])(?:@|[=<>~]=|\[)[^/]*\Z")
# A package manager's own commands and common names of scripts, which are also names of programs.
_NOT_PROGRAMS = frozenset(
    {"env", "halt", "init", "install", "kill", "ln", "patch", "reboot", "rm", "shutdown", "unlink"}
)
_PROGRAMS = {
    **{f"{name}-cli": name for name in ("cdktf", "dotenv", "eas", "netlify", "sequelize")},
    "@changesets/cli": "changeset",
    "aws-cdk": "cdk",
    "awscli": "aws",
    "django": "django-admin",
    "firebase-tools": "firebase",
    "opentofu": "tofu",
    "proxy": "backstay",
}
"""Those that are not named as their package or module is."""
_MODULE_OPTION = re.compile(r"-[bBdEiIOPqRsSuvx]*+m(.*)")
_INSTALLED = re.compile(r"node_modules/(?:\.bin/)?([^/]+)")


def command_of(words: Sequence[str]) -> list[str]:
    """For words that start with a package, such as `prisma@latest`."""
    name = _VERSION.sub("", words[0][-MAX_PATH:]).removeprefix("nixpkgs#")
    return [_PROGRAMS.get(name, name), *_without_dashes(words[1:])]


def _without_dashes(words: Sequence[str]) -> list[str]:
    rest = list(words)
    if "--" in rest:
        rest.remove("--")
    return rest


def script_or_program(command: Command, arguments: Sequence[str]) -> Iterator[Command]:
    """`yarn NAME` runs the package script of that name, or else an installed program."""
    name = program_of(arguments[0]) if arguments else ""
    if name and name not in _NOT_PROGRAMS and not is_dynamic(name):
        yield replace(command, words=[arguments[0], *_without_dashes(arguments[1:])])


def module(command: Command, arguments: Sequence[str]) -> Iterator[Command]:
    """`python -m NAME`, which is mostly the same as the program of that name."""
    if "-m" not in split(arguments, "-m -W -X", leading=True).given:
        return
    rest = iter(arguments)
    option = next(filter(None, map(_MODULE_OPTION.fullmatch, rest)), None)
    if option and (given := option[1] or next(rest, "")):
        name = _PROGRAMS.get(given, given)
        if not is_dynamic(name):
            yield replace(command, words=[name, *rest])


def go_package(command: Command, arguments: Sequence[str]) -> Iterator[Command]:
    """One with no version is the project's own, whatever its name."""
    if arguments and "@" in arguments[0]:
        yield replace(command, words=command_of(arguments))


def installed_script(command: Command, arguments: Sequence[str]) -> Iterator[Command]:
    """`node node_modules/NAME/cli.js`."""
    words = split(arguments, leading=True).operands
    if words and (package := _INSTALLED.search(words[0])):
        yield replace(command, words=[package[1], *words[1:]])
