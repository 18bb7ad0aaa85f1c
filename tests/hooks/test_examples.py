"""The examples of docs/hooks.md, against the real process."""

import json

from proxy.simulator import Status
from tests.support.formats import CHAT
from tests.support.manual import example, serving_script, settings
from tests.support.rig import FROM_A

SECRET = {"HOOK_SECRET": "whsec_c2VjcmV0IGVub3VnaCBmb3IgYSB0ZXN0"}


async def test_the_python_example_audits_and_refuses(launch, tmp_path):
    (tmp_path / "audit.py").write_text(example("hooks.md", "class Audit"))
    proxy = await launch(**settings("hooks.md", "python: audit"))
    assert (await proxy.ask(CHAT)).text == FROM_A
    assert "private key" in await proxy.text(CHAT, "-----BEGIN RSA PRIVATE KEY-----")
    proxy.process.child.terminate()
    await proxy.process.child.wait()
    lines = (tmp_path / "audit.jsonl").read_text().splitlines()
    assert [json.loads(line)["outcome"] for line in lines] == ["ok", "rejected"]


async def test_the_webhook_example_hears_of_a_pin(launch, a, tmp_path, unused_tcp_port):
    port = str(unused_tcp_port)
    source = example("hooks.md", "run_app").replace("9000", port)
    async with serving_script(source, tmp_path, SECRET) as output:
        hooks = settings("hooks.md", "webhook: http", **{"9000": port})
        proxy = await launch(env=SECRET, sticky={"threshold": 1}, **hooks)
        a.script(Status(503))
        await proxy.text(CHAT)
        assert await output.readline() == b"session.pinned 's'\n"
