"""Spliced and held streams, as the SDKs' strict helpers see them when everything else is on too."""

import pytest

from proxy.simulator import Answer, Raw, Reply
from tests.support.formats import FORMATS, RESPONSES, payloads
from tests.support.rig import events_of


@pytest.mark.parametrize("delivery", ["live", "whole"])
@pytest.mark.parametrize("first", FORMATS, ids=lambda each: f"from {each.name}")
async def test_a_recovered_stream_stays_valid_with_heartbeats_approvals_and_translation(
    start, a, b, api, first, delivery
):
    # Twenty heartbeats' silence brings real events, both before the answer and at the seam.
    broken = Answer(["Red, ", "green,", " never"], reasoning=["Hmm."])
    a.script(Reply(broken, delay=0.15, fault="close", after=3), repeat=True)
    rest = " and blue." if delivery == "live" else "Red, green, and blue."
    b.script(Reply(Answer([rest], reasoning="Well."), delay=0.15), repeat=True)
    proxy = await start(
        route={"delivery": delivery},
        provider_a={"api": first.name},
        provider_b={"api": FORMATS[FORMATS.index(first) - 1].name},
        target_b={"continuation": "prefill"},
        approvals={"presets": "shell"},
        heartbeat=0.005,
    )
    unstored = {"store": False} if api is RESPONSES else {}
    assert (await proxy.ask(api, **unstored)).text == "Red, green, and blue."
    text = await proxy.text(api, session="raw", **unstored)
    assert text.count(api.opening) == 1
    if api is RESPONSES:
        events = payloads(text)
        assert [each["sequence_number"] for each in events] == list(range(len(events)))
        assert len({each["response"]["id"] for each in events if "response" in each}) == 1


async def test_text_is_continued_beside_an_item_that_its_provider_left_open(start, a, b):
    """llama.cpp closes its reasoning only at the end of the whole answer."""
    proxy = await start(target_b={"continuation": "prefill"})
    events = await events_of(proxy, a, RESPONSES, Answer(["One"], reasoning=["Hmm"]))
    last = max(at for at, each in enumerate(events) if b"output_text.delta" in each)
    a.script(Raw([each for each in events[: last + 1] if b"output_item.done" not in each]))
    b.script(Reply(Answer([" two"])))
    said = await proxy.ask(RESPONSES)
    assert (said.text, [it.type for it in said.final.output]) == (
        "One two",
        ["reasoning", "message"],
    )
