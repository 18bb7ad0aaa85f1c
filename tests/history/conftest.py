import pytest

PRICE = {"price": {"input": 1000, "output": 2000}}


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").url
    return str(tmp_path / "history.db")


@pytest.fixture
def remembering(start, store):
    """Like `start`, with prices and a history. Proxies that one test starts share it."""

    def start_one(history=(), **settings):
        settings = {"target_a": PRICE, "target_b": PRICE, **settings}
        return start(history={"store": store, **dict(history)}, **settings)

    return start_one
