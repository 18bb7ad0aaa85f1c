"""The README and the docs, parsed, so that tests can run their examples and check their tables."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
_MARKDOWN = MarkdownIt().enable("table")


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str = field(repr=False)

    def __str__(self):
        return f"{self.page}:{self.line}"

    def with_ports(self, ports):
        """The text, with each of the manual's fixed ports replaced by a test's own."""
        return re.sub(r"\b\d{4}\b", lambda it: str(ports.get(int(it[0]), it[0])), self.text)

    def settings(self, ports=None):
        return read_yaml(self.with_ports(ports or {}))


@dataclass
class Table:
    heading: str
    columns: list[str]
    rows: list[list[str]]


class Page:
    def __init__(self, name, text):
        self.name, self.text = name, text
        self.blocks, self.tables, self.anchors, self.links, self.spans = [], [], [], [], []
        heading, opened = "", None
        for token in _MARKDOWN.parse(text):
            match token.type:
                case "fence" | "code_block":
                    self.blocks.append(Block(name, token.map[0] + 1, token.info, token.content))
                case "table_open":
                    self.tables.append(Table(heading, [], []))
                case "tr_open" if self.tables[-1].columns:
                    self.tables[-1].rows.append([])
                case "inline":
                    self._read_inline(token.children)
                    if opened == "heading_open":
                        heading = "".join(each.content for each in token.children)
                        self._add_anchor(heading)
                    elif opened == "th_open":
                        self.tables[-1].columns.append(token.content)
                    elif opened == "td_open":
                        self.tables[-1].rows[-1].append(token.content)
            opened = token.type

    def _read_inline(self, tokens):
        for token in tokens:
            if token.type == "code_inline":
                self.spans.append(token.content)
            elif link := token.attrs.get("href") or token.attrs.get("src"):
                self.links.append(link)

    def _add_anchor(self, heading):
        """As GitHub makes them."""
        plain = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        names = (plain, *(f"{plain}-{n}" for n in range(1, len(self.anchors) + 1)))
        self.anchors.append(next(each for each in names if each not in self.anchors))

    def rows(self, first_column, under=None):
        """Of each table that begins with this column, or of those under one heading."""
        return [
            row
            for table in self.tables
            if table.columns[0] == first_column and under in (None, table.heading)
            for row in table.rows
        ]


class Manual(dict):
    """The pages, by their paths in the repository."""

    @property
    def blocks(self):
        return [block for page in self.values() for block in page.blocks]

    def edited(self, name, old, new):
        """A copy with a mistake in it, to show that a check notices."""
        assert old in self[name].text, f"{name} no longer says {old!r}"
        return Manual({**self, name: Page(name, self[name].text.replace(old, new, 1))})


@cache
def manual():
    paths = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    names = sorted(path.relative_to(ROOT).as_posix() for path in paths)
    return Manual({name: Page(name, (ROOT / name).read_text("utf-8")) for name in names})


def example(page, holding):
    """The one block of a page that holds some text."""
    found = [block for block in manual()[page].blocks if holding in block.text]
    assert len(found) == 1, f"{len(found)} blocks of {page} hold {holding!r}"
    return found[0]


def codes(text):
    """The code spans in some Markdown."""
    return re.findall(r"`([^`]+)`", text)


def read_yaml(text):
    return YAML(typ="safe", pure=True).load(text)
