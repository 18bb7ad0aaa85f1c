import pytest

from tests.server.wire import Wire


@pytest.fixture
def connect():
    wires = []

    def connect(proxy):
        wires.append(Wire(proxy.url))
        return wires[-1]

    yield connect
    for wire in wires:
        wire.close()
