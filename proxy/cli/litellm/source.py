"""A LiteLLM config and the files that it includes. Each value knows its place, and if it was read.

What was never read is reported, so a setting that nothing here knows cannot be lost in silence.
"""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from pydantic import JsonValue

from proxy.cli.litellm.hints import hint_for
from proxy.config.errors import ConfigError, KeyPath, Problem
from proxy.config.load import read_document
from proxy.config.values import Unquoted, as_json

_ENVIRONMENT = re.compile(r"os\.environ/(.*)", re.DOTALL)
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_SHELL_VARIABLE = re.compile(rf"\$\{{{_NAME}(?::-[^${{}}]*)?\}}")
_BRACELESS = re.compile(r"(Bearer )?\$([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MAX_FILES = 200
_SECTIONS = ("router_settings", "litellm_settings", "general_settings", "model_info")


def is_variable(value: object) -> bool:
    return isinstance(value, str) and "${" in value.replace("$${", "")


class Setting:
    """A value of the file. It is false if it is absent or null."""

    def __init__(self, value: object, file: "_File", path: KeyPath = ()) -> None:
        self._value, self._file, self.path = value, file, path
        self._is_read = False
        self._children: dict[str | int, Setting] = {}
        if isinstance(value, dict | list):
            pairs = value.items() if isinstance(value, dict) else enumerate(value)
            self._children = {key: Setting(it, file, (*path, key)) for key, it in pairs}

    def __bool__(self) -> bool:
        return self._value is not None

    def __getitem__(self, key: str) -> "Setting":
        self._expect(dict, "a block of keys")
        if key in self._children:
            return self._children[key]
        return Setting(None, self._file, (*self.path, key))

    @property
    def is_block(self) -> bool:
        return isinstance(self._value, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self._value, list)

    def entries(self) -> dict[str, "Setting"]:
        self._expect(dict, "a block of keys")
        return {str(key): child for key, child in self._children.items()}

    def items(self) -> list["Setting"]:
        self._expect(list, "a list")
        self._is_read |= self._value == []
        return list(self._children.values())

    def text(self) -> str:
        """With its variables as backstay writes them."""
        self._expect(str, "text")
        self._is_read = True
        text = str(self._value or "").strip()
        if found := _ENVIRONMENT.fullmatch(text):
            if not re.fullmatch(_NAME, found[1]):
                self.refuse("names no variable; write os.environ/NAME, in letters, digits and _")
            return f"${{{found[1]}}}"
        if _SHELL_VARIABLE.search(text := _BRACELESS.sub(_braced, text)):
            self.changes("is taken for a variable, though LiteLLM does not fill in this form")
            return text
        return text.replace("${", "$${")

    def number(self) -> float | str | None:
        """Text is a variable."""
        if not self or is_variable(text := self.text()):
            return text if self else None
        try:
            number = float(text)
        except ValueError:
            self.refuse("must be a number")
        if not 0 <= number < math.inf:
            self.refuse("must be a number that is zero or more")
        return int(number) if number.is_integer() else number

    def fixed_number(self) -> float | None:
        """For one that has to be worked with."""
        if isinstance(number := self.number(), str):
            self.lost("it is worked with here, so it cannot be a variable; write the number")
            return None
        return number

    def flag(self) -> bool:
        if self and (text := self.text().lower()) not in _FLAGS:
            if not is_variable(text):
                self.refuse("must be true or false")
            self.lost("it cannot be a variable here; write true or false")
        return bool(self) and _FLAGS.get(text, False)

    def json(self) -> JsonValue:
        if self.is_block:
            return {key: child.json() for key, child in self.entries().items()}
        if self.is_list:
            return [child.json() for child in self.items()]
        if not self:
            return None
        text = self.text()
        try:
            return as_json(Unquoted(text)) if isinstance(self._value, Unquoted) else text
        except ValueError as error:
            self.refuse(str(error))

    def changes(self, how: str) -> None:
        self._note(f"changed: {how}")

    def lost(self, why: str = "") -> None:
        """Says that it is left out, with all that is in it."""
        self._is_read, depth = True, len(self.path)
        if self._children:
            self._file.notes = [it for it in self._file.notes if it.path[:depth] != self.path]
        self._note(f"left out: {why or hint_for(self.path) or 'it has no equivalent'}")

    def refuse(self, why: str) -> NoReturn:
        raise ConfigError(self._file.describe(Problem(self.path, why)))

    def report_unread(self) -> None:
        if self._is_read or not self or self._value in ({}, []):
            return
        is_section = not self.path or self.path[-1] in _SECTIONS
        if not (self._is_partly_read() or (is_section and self.is_block)):
            self.lost()
        else:
            for child in self._children.values():
                child.report_unread()

    def _is_partly_read(self) -> bool:
        return self._is_read or any(it._is_partly_read() for it in self._children.values())

    def _note(self, message: str) -> None:
        self._file.notes.append(Problem(self.path, message))

    def _expect(self, kind: type, name: str) -> None:
        if self and not isinstance(self._value, kind):
            self.refuse(f"must be {name}")


def _braced(found: re.Match[str]) -> str:
    return f"{found[1] or ''}${{{found[2]}}}" if found[0] == found.string else found[0]


class _File:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.document = document = read_document(path, last_wins=True)
        self.notes = [
            Problem(it.path, f"left out: {it.message}", it.line) for it in document.overridden
        ]
        if document.problems:
            raise ConfigError(*map(self.describe, document.problems))
        if not isinstance(document.data, dict):
            what = "is empty" if document.data is None else "is not a block of keys"
            raise ConfigError(f"{path}:1: the file {what}; name LiteLLM's config, with model_list")
        self.root = Setting(document.data, self)

    def line(self, problem: Problem) -> int:
        return problem.line or self.document.line_of(problem.path)

    def describe(self, problem: Problem) -> str:
        return problem.describe(f"{self.path}:{self.line(problem)}")


class Source:
    """As in LiteLLM, an included file adds to a list at the top, and replaces a block."""

    def __init__(self, path: Path) -> None:
        self._files: dict[Path, _File] = {}
        self._include(path)
        self.root = next(iter(self._files.values())).root
        self.router = self._block("router_settings")
        self.library = self._block("litellm_settings")
        self.general = self._block("general_settings")
        self.environment = self._block("environment_variables")

    def listed(self, key: str) -> list[Setting]:
        return [item for file in self._files.values() for item in file.root[key].items()]

    def routing(self, key: str) -> Setting:
        """One of the settings that either of two blocks may have."""
        if self.router[key] and self.library[key]:
            self.library[key].lost(f"router_settings.{key} comes first")
        return self.router[key] or self.library[key] or self.router[key]

    def variable(self, *names: str) -> str:
        """The first that is set, here or by the file, of those that LiteLLM reads unasked."""
        known = (name for name in names if self.environment[name] or os.environ.get(name))
        return next((f"${{{name}}}" for name in known), "")

    def report(self, *, unread: bool = True) -> Iterator[str]:
        for file in self._files.values():
            if unread:
                file.root.report_unread()
            yield from map(file.describe, sorted(dict.fromkeys(file.notes), key=file.line))

    def _include(self, path: Path) -> None:
        self._files[Path(os.path.realpath(path))] = file = _File(path)
        include = file.root["include"]
        for each in include.items():
            named = path.parent / each.text()
            if not os.path.lexists(named):
                each.refuse("names no file; its path starts at the folder of this one")
            if len(self._files) >= _MAX_FILES:
                each.refuse(f"is one file too many; the most is {_MAX_FILES}")
            if Path(os.path.realpath(named)) not in self._files:
                self._include(named)

    def _block(self, key: str) -> Setting:
        *earlier, last = [it.root[key] for it in self._files.values() if it.root[key]] or [
            self.root[key]
        ]
        for each in earlier:
            each.lost("an included file replaces the whole block, as in LiteLLM")
        return last
