import pytest


@pytest.fixture(params=["sqlite", "redis"])
def state(request, tmp_path):
    on_redis = request.param == "redis"
    return request.getfixturevalue("redis").url if on_redis else str(tmp_path / "state.db")
