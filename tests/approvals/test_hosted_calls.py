"""What a provider runs itself is not the client's call."""

import pytest

from proxy.simulator import Raw
from tests.approvals.test_gate import announced
from tests.approvals.test_stored_responses import NOTHING, whole
from tests.support.formats import RESPONSES


@pytest.mark.parametrize(
    "hosted",
    [
        {"type": "clock_call"},
        {"type": "program", "code": "text(1)", "fingerprint": "f"},
        {"type": "multi_agent_call", "action": "list_agents", "arguments": "{}"},
    ],
    ids=lambda it: it["type"],
)
async def test_what_runs_at_the_provider_is_not_judged(start, a, hosted, stream):
    item = {"id": "i1", "call_id": "hosted", **hosted}
    a.script(Raw(announced(item)) if stream else whole(item))
    text = await (await start(approvals=NOTHING)).text(RESPONSES, stream=stream)
    assert (hosted["type"] in text, "was denied" in text) == (True, False)
