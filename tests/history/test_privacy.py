"""What must not be in the history's files, read as bytes."""

import asyncio
import json

import pytest

from proxy.simulator import Status
from tests.history.test_runs import SHELL, running
from tests.support.formats import CHAT
from tests.support.rig import KEY_A, config_for

VENDORS_KEY = "sk-ant-api03-" + "Zq7x4Rk9" * 4


@pytest.fixture
def on_disk(tmp_path):
    async def read(proxy):
        await proxy.get("requests")
        return b"".join(path.read_bytes() for path in tmp_path.glob("*history*"))

    return read


async def test_erasing_leaves_no_copy_in_the_files(launch, a, on_disk):
    proxy = await launch(history={"tool_calls": "all"})
    a.script(running("echo private"))
    await proxy.text(CHAT)
    assert b"private" in await on_disk(proxy)
    assert (await proxy.admin("DELETE", "sessions/s?history=true")).status == 200
    assert b"private" not in await on_disk(proxy)


async def test_a_key_in_an_operators_reason_is_masked(launch, a, on_disk):
    proxy = await launch(approvals=SHELL)
    a.script(running("rm -r build"))
    asking = asyncio.create_task(proxy.text(CHAT))
    await proxy.decide(await proxy.held(), "deny", reason=f"Use {KEY_A}")
    await asking
    assert KEY_A.encode() not in await on_disk(proxy)


async def test_a_key_that_a_reload_replaced_is_still_masked(launch, a, b, on_disk, tmp_path):
    proxy = await launch(approvals=SHELL, provider_b={"api_key": "the-old-one"})
    a.script(running("rm -r the-old-one"))
    asking = asyncio.create_task(proxy.text(CHAT))
    held = await proxy.held()
    config = config_for(a, b, state="state.db", approvals=SHELL)
    (tmp_path / "backstay.yaml").write_text(json.dumps(config))
    assert (await proxy.admin("POST", "reload")).status == 200
    await proxy.decide(held, "deny")
    await asking
    assert b"the-old-one" not in await on_disk(proxy)


async def test_a_prompt_that_a_refusal_quotes_is_left_out(launch, a, on_disk):
    proxy = await launch()
    said = """Can't take 'top_k' in {'role': 'user', 'content': "My private words"}, '秘密'"""
    a.script(Status(400, message=said))
    assert "My private words" in await proxy.text(CHAT, "My private words")
    assert b"private" not in await on_disk(proxy)
    [request] = (await proxy.get("requests"))["data"]
    kept = """Can't take 'top_k' in {'role': 'user', 'content': '...'}, '...'"""
    assert kept in request["attempts"][0]["error"]


async def test_state_files_that_differ_in_their_suffix_share_no_history(launch):
    blue, green = await launch(state="state.blue"), await launch(state="state.green")
    await blue.text(CHAT)
    assert [len((await it.get("requests"))["data"]) for it in (blue, green)] == [1, 0]


@pytest.mark.parametrize("key", [VENDORS_KEY, "a-providers-own-key", "the-callers-own-key"])
async def test_a_key_in_a_tag_or_a_request_id_is_kept_nowhere(launch, tmp_path, key):
    proxy = await launch(provider_b={"api_key": "a-providers-own-key"})
    headers = {
        "authorization": "Bearer the-callers-own-key",
        "x-backstay-tags": f"team=search,user={key},{key}=yes",
        "x-request-id": f"job {key}",
    }
    await proxy.text(CHAT, headers=headers)
    [request] = (await proxy.get("requests"))["data"]
    tags = {"[redacted]": "yes", "team": "search", "user": "[redacted]"}
    assert (request["tags"], request["caller_id"]) == (tags, "job [redacted]")
    assert (await proxy.turn())["tags"] == tags
    await proxy.act("stop")
    assert key.encode() not in b"".join(it.read_bytes() for it in tmp_path.glob("state*"))


async def test_ids_and_tags_that_only_resemble_a_key_are_kept(launch):
    proxy = await launch(provider_a={"api_key": "ollama"}, provider_b={"api_key": "platform-9f3Kq"})
    tags = {"backend": "ollama", "region": "ASIA-PACIFIC", "team": "platform"}
    own_id = "9f86d081884c7d659a2feaa0c55ad015"
    headers = {"x-backstay-tags": ",".join(map("=".join, tags.items())), "x-request-id": own_id}
    await proxy.text(CHAT, headers=headers | {"idempotency-key": own_id})
    request = await proxy.get(f"requests/{own_id}")
    assert (request["tags"], request["caller_id"]) == (tags, own_id)
