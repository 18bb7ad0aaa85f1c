"""Whatever a page points to exists: pages, headings, files and make targets."""

import posixpath
import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs import source
from tests.support.manual import ROOT, manual

README = "README.md"
_IN_THE_REPOSITORY = re.compile(r"(proxy|tests|bench|config|docs|grafana|requirements)/[\w./-]*")


def dead_ends(pages):
    for name, page in pages.items():
        for link in page.links:
            if not (url := urlsplit(unquote(link))).scheme:
                beside = posixpath.join(posixpath.dirname(name), url.path)
                path = posixpath.normpath(beside) if url.path else name
                anchors = pages[path].anchors if path in pages else []
                if not (ROOT / path).exists() or (url.fragment and url.fragment not in anchors):
                    yield f"{name}: {link}"
        for span in page.spans:
            is_path = _IN_THE_REPOSITORY.fullmatch(span)
            if is_path and not any((ROOT / each / span).exists() for each in (".", "proxy")):
                yield f"{name}: {span}"
            if (target := re.match(r"make ([\w-]+)", span)) and target[
                1
            ] not in source.make_targets():
                yield f"{name}: {span}"


def unlisted(pages):
    listed = " ".join(row[0] for row in pages[README].rows("page"))
    return [name for name in pages if name != README and f"({name})" not in listed]


def test_nothing_that_a_page_points_to_is_missing():
    assert not (found := list(dead_ends(manual()))), "\n".join(found)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(docs/hooks.md)", "(docs/hook.md)"),
        ("#whole-delivery", "#whole"),
        ("docs/console.png", "console.png"),
        ("## Limits", "`make coffee`"),
        ("## Limits", "`proxy/router.py`"),
    ],
)
def test_a_dead_end_is_noticed(old, new):
    planted = set(dead_ends(manual().edited(README, old, new))) - set(dead_ends(manual()))
    assert len(planted) == 1


def test_every_page_is_in_the_readmes_table():
    assert unlisted(manual()) == []
    assert "docs/http.md" in unlisted(manual().edited(README, "[HTTP](docs/http.md)", "HTTP"))
