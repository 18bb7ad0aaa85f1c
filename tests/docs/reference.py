"""A part of the manual that lists what the code has, and the means to compare the two."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.support.manual import manual

_NOTHING = "nothing"


@dataclass(frozen=True)
class Reference:
    """`documented` takes the manual. It and `actual` give a dict of facts, or a set of names."""

    documented: Callable
    actual: Callable
    mistakes: list[tuple[str, str, str]]
    """Edits that the comparison must notice: each a page, some of its text, and a wrong text."""

    def check(self, *given):
        actual = self.actual(*given)
        assert not (found := _differences(self.documented(manual()), actual)), "\n".join(found)
        for mistake in self.mistakes:
            assert _differences(self.documented(manual().edited(*mistake)), actual), mistake


def passage(page, start, end):
    """The text between two phrases, wherever the lines break."""
    found = " ".join(page.text.split()).partition(start)[2].partition(end)
    assert found[1], f"{page.name} no longer says {start!r} and then {end!r}"
    return found[0]


def _differences(documented, actual):
    said, real = (
        it if isinstance(it, dict) else dict.fromkeys(it, "it") for it in (documented, actual)
    )
    return [
        f"{key}: the manual has {said.get(key, _NOTHING)}, and the code {real.get(key, _NOTHING)}"
        for key in sorted(said.keys() | real.keys(), key=str)
        if said.get(key, _NOTHING) != real.get(key, _NOTHING)
    ]
