"""The real process, through the official SDKs."""

from proxy.simulator import Reply, Status
from tests.support.rig import FROM_A, FROM_B, KEY_A, KEY_B


async def test_the_fourth_rescue_pins_and_the_pin_survives_kill_9(launch, a, api, stream):
    proxy = await launch()
    a.script(Reply(), Status(503), repeat=True)
    heard = [await proxy.ask(api, stream=stream) for _ in range(8)]
    await proxy.process.kill()
    assert [said.text for said in heard] == [FROM_A, FROM_B] * 4
    assert [said["routing"] for said in heard] == ["primary", "rescued"] * 4
    assert "".join(said["rescues"] for said in heard) == "01122334"

    proxy = await launch()
    said = await proxy.ask(api, stream=stream)
    assert (said.text, said["routing"], len(a.requests)) == (FROM_B, "pinned", 8)
    assert (await proxy.ask(api, stream=stream, session="another")).text == FROM_A


async def test_no_key_and_no_prompt_reaches_a_log_a_metric_or_the_state(launch, a, api, tmp_path):
    proxy = await launch(clients={"red": {"key": "client-secret"}}, sticky={"threshold": 1})
    a.script(Status(401, {"error": {"message": f"Incorrect key: {KEY_A}"}}))
    await proxy.ask(api, "private words", "Yes?", "Go on", key="client-secret", session=None)
    await proxy.post(api, headers={"x-api-key": "mistyped-secret"})
    await proxy.post(api, headers={"x-api-key": "overlong-secret" * 600})
    await proxy.logged("http.unreadable")
    await proxy.turn(2)
    metrics = await (await proxy.http.get(f"{proxy.url}/metrics")).read()
    state = b"".join(path.read_bytes() for path in tmp_path.glob("state.db*"))
    assert b"red:auto-" in state
    for secret in (KEY_A, KEY_B, "-secret", "private words"):
        assert secret.encode() not in proxy.process.stderr.encode() + metrics + state
