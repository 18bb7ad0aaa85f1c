"""A real model server is killed in mid-answer, and another finishes the text."""

from contextlib import suppress

import openai
import pytest

from tests.agents.llama import llama_server
from tests.agents.sandbox import Sandbox
from tests.support.formats import CHAT, MESSAGES, RESPONSES
from tests.support.process import running
from tests.support.rig import results

pytestmark = pytest.mark.agents

QUESTION = "Describe the city of Paris."
GREEDY = {"extra_body": {"temperature": 0}}
PIECES_BEFORE_THE_KILL = 3


async def chat(url):
    body = CHAT.body(QUESTION, max_tokens=48, **GREEDY)
    async with CHAT.client(url) as client, client.chat.completions.stream(**body) as events:
        # The helper raises at the end of an answer that meets its limit.
        with suppress(openai.LengthFinishReasonError):
            async for event in events:
                if event.type == "content.delta" and event.delta:
                    yield event.delta


async def responses(url):
    """Not the strict helper, which needs an `output_index` that llama.cpp never sends."""
    body = RESPONSES.body(QUESTION, max_output_tokens=48, **GREEDY)
    async with RESPONSES.client(url) as client:
        said = ""
        async for event in await client.responses.create(**body, stream=True):
            if event.type == "response.output_text.delta":
                said += event.delta
                yield event.delta
        assert event.response.output_text == said


async def messages(url):
    body = MESSAGES.body(QUESTION, max_tokens=48, **GREEDY)
    async with MESSAGES.client(url) as client, client.messages.stream(**body) as events:
        async for text in events.text_stream:
            yield text
        assert len((await events.get_final_message()).content) == 1


@pytest.mark.parametrize("way", ["prefill", "prompt"])
@pytest.mark.parametrize("ask", [chat, responses, messages])
async def test_a_second_llama_cpp_finishes_the_answer_of_a_killed_one(tmp_path, ask, way):
    async with (
        llama_server(Sandbox(tmp_path / "first")) as first,
        llama_server(Sandbox(tmp_path / "second")) as second,
    ):
        targets = [{"provider": "first"}, {"provider": "second", "continuation": way}]
        config = {
            "providers": {
                "first": {"base_url": first.url, "api": ask.__name__},
                "second": {"base_url": second.url, "api": ask.__name__},
            },
            "routes": [{"model": "*", "targets": targets}],
        }
        unbroken = [piece async for piece in ask(first.url)]
        async with running(config, tmp_path) as proxy:
            pieces = []
            async for piece in ask(proxy.url):
                pieces.append(piece)
                if len(pieces) == PIECES_BEFORE_THE_KILL:
                    first.process.kill()
            turn = await proxy.turn()

    assert results(turn) == [("first", "connection"), ("second", "ok")]
    assert (turn["outcome"], turn["routing"]) == ("ok", "rescued")
    text, opening = "".join(pieces), "".join(unbroken[:PIECES_BEFORE_THE_KILL])
    assert text.startswith(opening)
    assert len(text) > len(opening)
    if way == "prefill":
        # The same model goes on as it would have. Further on, rounding may part the two.
        assert text.startswith("".join(unbroken[:12]))
        assert text.count(opening) == 1  # llama.cpp says the prefill again.
