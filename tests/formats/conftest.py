import pytest

from proxy.formats import FORMATS
from tests.formats import toy


@pytest.fixture
def with_toy(monkeypatch):
    """All that it takes to register a format."""
    monkeypatch.setitem(FORMATS, toy.FORMAT.name, toy.FORMAT)
