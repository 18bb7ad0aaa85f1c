"""A YAML text as plain data, with the line of each key."""

import re

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from proxy.config.errors import Invalid, KeyPath, Problem
from proxy.config.values import Unquoted

MAX_SIZE = 4 * 1024**2
"""Of the file, and of its text once the anchors are expanded."""

_STANDARD_TAG = "tag:yaml.org,2002:"
_CURLY_QUOTES = ("\u2018", "\u201c", "\u201e")
# Before a key or its value, where text copied from a web page has them. To YAML they are letters.
_NO_BREAK_SPACE = re.compile(r"[ -]*(?:\w[\w.-]* *: *)?\xa0")
_HALF_A_PAIR = re.compile(r"[\ud800-\udfff]")
_MAX_DEPTH = 64
_MAX_VALUES = 200_000
_LINE_END = re.compile(r"\r\n?|\n")
_KEY = re.compile(r"(?P<indent> *)(?P<dash>- +)?(?:(?P<key>[\w.-]+):(?:\s|$))?")
_INDENTATION = "is not lined up with its block; check the indentation, quotes and `key: value` form"
_QUOTE_GLOB = 'starts with `*` but names no anchor; put a glob in quotes, as in "*"'

# By a phrase of the parser's message; the first that is found wins.
_SYNTAX_MESSAGES = {
    "alias": _QUOTE_GLOB,
    "single document": "starts a second document; remove the `---`",
    "escape": "has a backslash inside double quotes; use single quotes",
    "quoted scalar": "has a quote that is never closed; close it",
    "flow": "has a `{` or `[` that is malformed; check its commas, quotes and closing bracket",
    "simple key": "has no colon after its key; write `key: value`",
    "mapping values": "has a colon where none can be; check the indentation of this line and the "
    "colon and space on the one above, or quote the value",
    "cannot start any token": "starts with a character that YAML reserves; put the value in quotes",
    "block": _INDENTATION,
}


class Document:
    """Raises `Invalid` if the text cannot be read at all; lesser mistakes go to `problems`."""

    def __init__(self, text: str, *, last_wins: bool = False) -> None:
        self.problems: list[Problem] = []
        self.overridden: list[Problem] = []
        """With `last_wins`, the keys that are repeated further down, which is then no mistake."""
        self._last_wins = last_wins
        self._source = text
        self._lines: dict[KeyPath, int] = {}
        self._values = 0
        self._size = 0
        for number, line in enumerate(_LINE_END.split(text), start=1):
            if _NO_BREAK_SPACE.match(line):
                message = "has a no-break space (U+00A0); replace them all with plain spaces"
                raise Invalid(Problem((), message, number))
        yaml = YAML(typ="safe", pure=True)
        # That warning quotes the source, which may hold a key.
        yaml.composer.warn_double_anchors = False
        try:
            root = yaml.compose(text)
        # The parser meets some bad escapes and directives with Python's own errors.
        except (YAMLError, ValueError, OverflowError, KeyError, AssertionError) as error:
            raise Invalid(_syntax_problem(error, text)) from None
        except RecursionError:
            raise Invalid(
                Problem((), f"nests too deeply (over {_MAX_DEPTH} levels); check its brackets")
            ) from None
        self.data = None if root is None else self._read(root, ())

    def line_of(self, path: KeyPath) -> int:
        """The line of a key, or of the nearest block around it that the text has."""
        while path and path not in self._lines:
            path = path[:-1]
        return self._lines.get(path, 1)

    def _read(self, node: Node, path: KeyPath) -> object:
        self._count(node, len(path))
        if not str(node.tag).startswith(_STANDARD_TAG):
            self._report(path, node, "starts with `!`, which YAML takes for a tag; quote it")
        if isinstance(node, MappingNode):
            entries = self._entries(node, path)
            self._lines.update({(*path, name): _line(key) for name, (key, _) in entries.items()})
            return {name: self._read(value, (*path, name)) for name, (_, value) in entries.items()}
        if isinstance(node, SequenceNode):
            self._lines.update({(*path, n): _line(item) for n, item in enumerate(node.value)})
            return [self._read(item, (*path, n)) for n, item in enumerate(node.value)]
        assert isinstance(node, ScalarNode)
        return self._scalar(node, path)

    def _scalar(self, node: ScalarNode, path: KeyPath) -> str | None:
        if node.tag == f"{_STANDARD_TAG}null":
            return None
        text = _text(node)
        if "\ufffd" in text:
            self._report(path, node, "holds bytes that are not UTF-8; save the file as UTF-8")
        elif _HALF_A_PAIR.search(text):
            self._report(path, node, "has a \\u escape for half a character; type the character")
        elif not node.style and text.startswith(_CURLY_QUOTES):
            self._report(path, node, 'is in curly quotes; use straight ones: "')
        if node.style or self._source.startswith("!!str", node.start_mark.index):
            return text
        return Unquoted(text)

    def _entries(self, node: Node, path: KeyPath, depth: int = 0) -> dict[str, tuple[Node, Node]]:
        """A mapping's keys and values by name, over those that `<<` merges in."""
        self._count(node, depth)
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            self._count(key, depth)
            if not isinstance(key, ScalarNode):
                self._report(path, key, "has a list or block where a key belongs; quote it")
            elif key.tag == f"{_STANDARD_TAG}merge":
                for block in value.value if isinstance(value, SequenceNode) else [value]:
                    if isinstance(block, MappingNode):
                        merged = self._entries(block, path, depth + 1) | merged
                    else:
                        self._report(path, key, "`<<` merges only blocks; write `<<: *anchor`")
            elif not key.style and ":" in key.value and value.value == "":
                self._report((*path, key.value), key, "has no space after its colon; add one")
            elif (name := _text(key)) in own and self._last_wins:
                why = f"line {_line(key)} has the same key"
                self.overridden.append(Problem((*path, name), why, _line(own[name][0])))
                own[name] = key, value
            elif name in own:
                first = _line(own[name][0])
                self._report((*path, name), key, f"repeats the key on line {first}; keep one")
            else:
                own[name] = key, value
        return merged | own

    def _report(self, path: KeyPath, node: Node, message: str) -> None:
        self.problems.append(Problem(path, message, _line(node)))

    def _count(self, node: Node, depth: int) -> None:
        """An anchor counts each time that it is used."""
        self._values += 1
        self._size += len(node.value) if isinstance(node, ScalarNode) else 0
        if depth > _MAX_DEPTH:
            excess = f"nests too deeply (over {_MAX_DEPTH} levels)"
        elif self._values > _MAX_VALUES:
            excess = f"expands too far (over {_MAX_VALUES:,} keys and values)"
        elif self._size > MAX_SIZE:
            excess = f"expands too far (over {MAX_SIZE >> 20} MiB)"
        else:
            return
        message = f"{excess}; look for an anchor used inside itself, or very often"
        raise Invalid(Problem((), message, _line(node)))


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _text(node: ScalarNode) -> str:
    """JSON writes an emoji as the escapes of a surrogate pair, which the parser leaves apart."""
    return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _syntax_problem(error: Exception, text: str) -> Problem:
    """In our own words, since the parser's quote the source and so its secrets."""
    lines = _LINE_END.split(text)
    if isinstance(error, ReaderError):
        number = len(_LINE_END.findall(text, 0, error.position))
        message = "holds a control character; remove it, and save the file as UTF-8 text"
    elif isinstance(error, MarkedYAMLError):
        number, message = _diagnose(error, lines)
    else:
        return Problem((), "is not valid YAML; check its backslash escapes and `%` lines")
    return Problem(_path_to(lines, number), message, number + 1)


def _diagnose(error: MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    said = f"{error.context} {error.problem}"
    found = error.problem_mark or error.context_mark
    number = min(found.line, len(lines) - 1)
    if "'\\t'" in said or re.match(r" *\t", lines[number]):
        return number, "has a tab, which YAML does not allow here; use spaces"
    if lines[number].startswith("```"):
        return number, "is a Markdown fence; remove the lines of backticks"
    if "flow" in said and lines[number][: found.column + 1].endswith("${"):
        return number, 'has a variable inside {...} or [...]; put it in quotes: "${NAME}"'
    # What is never closed is noticed far below the place where it was opened.
    if error.context_mark and re.search("flow|quoted scalar|simple key", said):
        number = error.context_mark.line
    known = (message for phrase, message in _SYNTAX_MESSAGES.items() if phrase in said)
    return number, next(known, "is not valid YAML; check the syntax of this line")


def _path_to(lines: list[str], number: int) -> KeyPath:
    """The keys that lead to a line, told by indentation alone."""
    stack: list[tuple[float, str | int]] = []
    for line in lines[: number + 1]:
        if not (match := _KEY.match(line.expandtabs())):
            continue
        column = len(match["indent"])
        if match["dash"]:
            # A list may stand at its key's own column and still be inside it.
            items = [part for at, part in stack if at == column + 0.5 and isinstance(part, int)]
            stack = [entry for entry in stack if entry[0] <= column]
            stack.append((column + 0.5, items[0] + 1 if items else 0))
            column += len(match["dash"])
        if match["key"]:
            stack = [*(entry for entry in stack if entry[0] < column), (column, match["key"])]
    return tuple(part for _, part in stack)
