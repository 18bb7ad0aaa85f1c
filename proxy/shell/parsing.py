"""tree-sitter, with a bound on its work."""

from tree_sitter import Language, Node, Parser, Point

from proxy.shell.limits import UnreadableError

_CHUNK = 1024
_PASSES = 16
"""How many times over the parser may read its input."""


def _parse(language: Language, source: bytes) -> Node:
    """The root of the tree. Each call has a parser of its own, since one is not thread-safe."""
    reads_left = _PASSES * (len(source) // _CHUNK + 64)

    # Reading through a callback stops a grammar that keeps going back, and lets other threads run.
    def read(offset: int, _: Point) -> bytes:
        nonlocal reads_left
        reads_left -= 1
        return source[offset : offset + _CHUNK] if reads_left > 0 else b""

    tree = Parser(language).parse(read)
    if reads_left <= 0:
        raise UnreadableError("too slow to parse")
    return tree.root_node


class Tree:
    """A parse tree and the text that it came from."""

    def __init__(self, language: Language, text: str) -> None:
        self._source = text.encode(errors="replace")
        self.root = _parse(language, self._source)

    def text(self, node: Node) -> str:
        return self.between(node.start_byte, node.end_byte)

    def between(self, start: int, end: int) -> str:
        return self._source[start:end].decode(errors="replace")
