import pytest

from tests.support.process import backstay


@pytest.fixture
def run(tmp_path):
    """Runs the command with no set-up, from another folder, and expects it to succeed."""
    (tmp_path / "elsewhere").mkdir()

    async def command(*arguments, code=0, **env):
        env = {"HOME": str(tmp_path), **env}
        finished = await backstay(*arguments, folder=tmp_path / "elsewhere", env=env)
        assert finished.code == code, finished.err
        return finished.out + finished.err

    return command
