"""Escapes, brace expansion and word splitting."""

import re
from collections.abc import Iterable, Iterator

from proxy.shell.command import MANY, UNKNOWN
from proxy.shell.limits import MAX_BRACE_WORDS, UnreadableError, WorkLimit

# Unquoted, these characters shape words. Stand-ins tell them from quoted ones until that is done.
_OPEN, _COMMA, _CLOSE, _BLANK = "\ufde0", "\ufde1", "\ufde2", "\ufde3"
_KEPT_BLANKS = "\ufde4\ufde5\ufde6"
_AS_KEPT = str.maketrans(" \t\n", _KEPT_BLANKS)
_AS_SYNTAX = str.maketrans("{,}", _OPEN + _COMMA + _CLOSE)
_AS_BLANK = str.maketrans(" \t\n", _BLANK * 3)
_AS_TEXT = str.maketrans(_OPEN + _COMMA + _CLOSE + _BLANK + _KEPT_BLANKS, "{,}  \t\n")
_INNERMOST = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*+){_CLOSE}")
_LETTERS = re.compile(r"([a-zA-Z])\.\.([a-zA-Z])")
_NUMBERS = re.compile(r"-?\d+\.\.-?\d+(?:\.\.-?\d+)?")

_STRING_ESCAPE = re.compile(r'\\([$`"\\])')
_C_ESCAPE = re.compile(
    r"\\(?:([0-7]{1,3})|(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8})|(.))", re.DOTALL
)
_C_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


def unescape_string(text: str) -> str:
    """The escapes of a string in double quotes."""
    return "".join(_STRING_ESCAPE.split(text)) if "\\" in text else text


def unescape_c(text: str) -> str:
    """The escapes of `$'...'` and `printf`."""

    def character(found: re.Match[str]) -> str:
        octal, hexadecimal, letter = found.groups()
        if letter:
            return _C_LETTERS.get(letter, found[0])
        code = int(octal, 8) % 256 if octal else int(hexadecimal[1:], 16)
        return chr(code) if 0 < code <= 0x10FFFF else UNKNOWN

    return _C_ESCAPE.sub(character, text)


def unquoted_text(text: str) -> str:
    """Text outside quotes, whose braces will expand."""
    return text.translate(_AS_SYNTAX) if "{" in text or "," in text or "}" in text else text


def unquoted_value(value: str) -> str:
    """An expansion outside quotes, which will split at blanks."""
    return MANY if value == UNKNOWN else value.translate(_AS_BLANK)


def listed(items: Iterable[str]) -> str:
    """The value of `"$@"`, which splits into these words and no further."""
    return _BLANK.join(item.translate(_AS_KEPT) for item in items)


def as_one(word: str) -> str:
    """The word where the shell neither splits nor expands braces, as in an assignment."""
    return word if word.isascii() else word.translate(_AS_TEXT)


def as_many(word: str, limit: WorkLimit) -> list[str]:
    """The words that this one becomes as a command's argument."""
    if word.isascii():
        return [word]
    pieces = (piece for braced in _expand(word, limit) for piece in braced.split(_BLANK))
    return [as_one(piece) for piece in pieces if piece]


def _expand(word: str, limit: WorkLimit) -> Iterator[str]:
    waiting, made = [word], 1
    while waiting:
        word = waiting.pop()
        found = _INNERMOST.search(word)
        if found is None:
            yield word
            continue
        choices = _choices(found[1])
        made += len(choices) - 1
        if made > MAX_BRACE_WORDS:
            raise UnreadableError("braces make too many words")
        limit.spend(len(word) * len(choices))
        before, after = word[: found.start()], word[found.end() :]
        waiting.extend(before + choice + after for choice in reversed(choices))


def _choices(inside: str) -> list[str]:
    if _COMMA in inside:
        return inside.split(_COMMA)
    if letters := _LETTERS.fullmatch(inside):
        first, last = sorted(map(ord, letters.groups()))
        return [chr(code) for code in range(first, last + 1)]
    # No rule turns on a number, so a range of any length is one mark.
    return [MANY if _NUMBERS.fullmatch(inside) else f"{{{inside}}}"]
