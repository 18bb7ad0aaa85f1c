import pytest

from tests.agents.launchers import AGENTS
from tests.agents.sandbox import Sandbox


@pytest.fixture(params=AGENTS, ids=lambda agent: agent.name)
def agent(request):
    return request.param


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path / "sandbox")
