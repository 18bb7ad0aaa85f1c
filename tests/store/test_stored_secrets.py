"""What is kept of a cut answer or of an error holds no secret."""

import json

from proxy.simulator import Answer, Reply, Status
from tests.support.formats import CHAT
from tests.support.rig import KEY_B, TOKEN, read_until

VENDORS_KEY = "sk-ant-api03-" + "Zq7x4Rk9" * 8


async def cancelled(proxy, a, api, pieces, **options):
    a.script(Reply(Answer([*pieces, " END", "never"]), fault="hang", after=len(pieces) + 1))
    async with proxy.post(api, **options) as response:
        await read_until(response, "END")
        await proxy.act("cancel", session := response.headers["x-backstay-session"])
    return (await proxy.session(session))["turns"][-1]["partial_text"]


async def test_a_cancelled_answer_is_masked_before_it_is_stored(start, a, api, tmp_path):
    (key_file := tmp_path / "key").write_text("from-a-file")
    proxy = await start(
        state=str(tmp_path / "state.db"),
        clients={"red": {"key": "reds-own-key"}},
        provider_a={"api_key": None, "api_key_file": str(key_file)},
    )
    secrets = [KEY_B, TOKEN, "reds-own-key", "from-a-file"]
    pieces = ["Use ", VENDORS_KEY[:5], VENDORS_KEY[5:], *(f" {each}" for each in secrets)]
    text = await cancelled(proxy, a, api, pieces, headers={"x-api-key": "reds-own-key"})
    assert text.startswith("Use" + " [redacted]" * 5 + " END\n")
    await proxy.act("stop", "red:s")
    stored = b"".join(each.read_bytes() for each in tmp_path.glob("state.db*"))
    assert (b" END" in stored, b"Zq7x4Rk9" in stored) == (True, False)


async def test_a_private_key_that_begins_before_the_kept_text_is_masked(start, a):
    key = ["-----BEGIN RSA PRIVATE KEY-----\n", "MIIEow\n" * 400, "-----END RSA PRIVATE KEY-----"]
    text = await cancelled(await start(), a, CHAT, [*key, *["word " * 1280] * 10])
    assert "MIIEow" not in text


async def test_an_error_that_echoes_a_secret_is_masked_in_the_turn_and_the_log(start, a):
    body = {"error": {"message": f"Invalid input: 'my key is {VENDORS_KEY}'"}}
    a.script(Status(400, body=body))
    proxy = await start()
    await proxy.text(CHAT)
    for record in (await proxy.turn(), await proxy.session()):
        assert "my key is [redacted]" in json.dumps(record)
        assert "Zq7x4Rk9" not in json.dumps(record)
