import pytest

from tests.support.formats import CHAT
from tests.support.rig import FROM_A

HOG, OTHER = {"x-backstay-key": "hog-key"}, {"x-backstay-key": "other-key"}
LONG = "x" * 200_000


def clients(**limits):
    return {"hog": {"key": "hog-key", "limits": limits}, "other": {"key": "other-key"}}


@pytest.fixture
def stall(connect):
    async def stall(proxy, headers=HOG, prompt=LONG):
        body = CHAT.body(prompt, stream=False)
        wire = await connect(proxy).post(CHAT.path, body, headers, only=len(prompt) // 2)
        await proxy.get("status")  # By its answer, the proxy has seen the upload.
        return wire

    return stall


async def finish(wire):
    return (await (await wire.send(wire.rest)).head())[0]


@pytest.mark.parametrize("prompt", [LONG, "Hello"], ids=["long", "short"])
@pytest.mark.parametrize("limit", ["concurrent", "requests_per_minute"])
async def test_a_limit_is_checked_before_the_body(start, stall, limit, prompt):
    proxy = await start(clients=clients(**{limit: 1}), limits={"concurrent": 3})
    first = await stall(proxy)
    for _ in range(4):
        assert (await (await stall(proxy, prompt=prompt)).head())[0] == 429
    assert (await proxy.ask(CHAT, headers=OTHER)).text == FROM_A
    assert await finish(first) == 200


@pytest.mark.parametrize("stopped", ["clients/hog", "sessions/hog:s", "sessions/hog:parent"])
async def test_a_stop_is_checked_before_the_body(start, stall, stopped):
    proxy = await start(clients=clients(), limits={"concurrent": 2})
    assert (await proxy.admin("POST", f"{stopped}/stop")).status == 200
    headers = {**HOG, "x-backstay-session": "s", "x-parent-session-id": "parent"}
    for _ in range(3):
        wire = await stall(proxy, headers)
        assert b"session_stopped" in await wire.read(int((await wire.head())[1]["content-length"]))
    assert (await proxy.ask(CHAT, headers=OTHER)).text == FROM_A


@pytest.mark.parametrize("limits", [{"concurrent": 4}, {"buffered": 450_000}], ids=str)
async def test_an_unlimited_clients_stalled_uploads_give_way(start, stall, limits):
    proxy = await start(clients=clients(), limits=limits)
    slow = await stall(proxy, OTHER)
    oldest, *_ = [await stall(proxy) for _ in range(6)]
    assert (await oldest.head())[0] == 503
    assert (await proxy.ask(CHAT, "x" * 90_000, headers=OTHER)).text == FROM_A
    assert await finish(slow) == 200


async def test_a_client_that_leaves_its_upload_gives_its_place_back(launch, stall):
    proxy = await launch(clients=clients(concurrent=1), limits={"concurrent": 1})
    (await stall(proxy)).close()
    await proxy.turn()
    assert (await proxy.ask(CHAT, headers=HOG)).text == FROM_A
