import pytest

from tests.support import sign_in


@pytest.fixture
def bedrock(b, monkeypatch):
    """B as a strict Bedrock that checks signatures, and the settings of its provider."""
    b.vendor = "bedrock"
    sign_in.aws(b, monkeypatch)
    return {"preset": "bedrock", "api": ["messages", "converse"], "api_key": None}


@pytest.fixture
def vertex(b, monkeypatch, tmp_path):
    b.vendor = "vertex"
    sign_in.google(b, monkeypatch, tmp_path)
    return {"preset": "vertex", "api": ["messages", "gemini"], "api_key": None}


@pytest.fixture(params=["bedrock", "vertex"])
def cloud(request):
    return request.getfixturevalue(request.param)
