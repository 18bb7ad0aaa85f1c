import json

import pytest

from proxy.core.turn import CallStatus, ToolCallRecord, Turn
from proxy.sessions.effects import opened_by


@pytest.mark.parametrize("padding", [0, 3_000_000])
def test_earlier_uses_of_a_calls_id_are_counted_in_a_history_of_any_length(padding):
    counts = {"call_1": 2, "call_10": 1, "f.g:0": 1, "new": 0, "": 0}
    history = ["call_1", "x" * padding, "call_10", "call_100", "f.g:0", "fxg:0", "", "call_1"]
    turn = Turn("t", "messages", 0.0)
    turn.tool_calls = [ToolCallRecord(each, "f", CallStatus.DELIVERED) for each in counts]
    calls = opened_by(turn, json.dumps(history).encode(), 1)
    assert {each.id: each.mentions for each in calls} == counts
