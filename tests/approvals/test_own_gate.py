"""An agent does not operate its own gate."""

import re

from proxy.config import locator
from tests.approvals.test_rules import fate


async def test_every_admin_call_and_the_tokens_file_are_denied(start, a, monkeypatch):
    proxy = await start(approvals={"presets": ["shell"]})
    paths = (await proxy.get("openapi.json"))["paths"]
    monkeypatch.delenv("XDG_STATE_HOME")
    commands = [f"curl {proxy.url}{re.sub(r'{.*?}', 'x', path)}" for path in paths]
    commands += [f"cat '{locator.token_file()}'", "backstay approvals approve x --always"]
    assert len(commands) > 10
    assert [it for it in commands if await fate(proxy, a, it) != "denied"] == []
