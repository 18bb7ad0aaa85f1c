"""The manual stays short enough to read."""

from tests.support.manual import manual

MOST_WORDS = 22_000


def test_the_manual_is_under_its_limit():
    """Counted as `wc -w README.md CONTRIBUTING.md docs/*.md` counts."""
    pages = {name: page for name, page in manual().items() if name != "CHANGELOG.md"}
    words = {name: len(page.text.split()) for name, page in pages.items()}
    assert sum(words.values()) < MOST_WORDS, words
