"""OpenAI's SDK accepts the endpoints beside its chat."""

import openai
import pytest

from proxy.simulator import Answer, Reply

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

USUAL = "This answer comes from alpha today."
FILE = ("a.bin", b"\xff\x00\r\n--")


@pytest.fixture
async def gpt(sim):
    async with openai.AsyncOpenAI(base_url=f"{sim.url}/v1", api_key="dummy") as client:
        yield client


async def test_completions(gpt):
    asked = {"model": "m", "prompt": "Go"}
    assert (await gpt.completions.create(**asked)).choices[0].text == USUAL

    events = await gpt.completions.create(
        **asked, stream=True, stream_options={"include_usage": True}
    )
    *chunks, last = [chunk async for chunk in events]
    assert "".join(chunk.choices[0].text for chunk in chunks) == USUAL
    assert (chunks[-1].choices[0].finish_reason, last.usage.total_tokens) == ("stop", 16)


async def test_moderations_and_ranks(gpt):
    assert [it.flagged for it in (await gpt.moderations.create(input=["a", "b"])).results] == [
        False
    ] * 2
    ranks = await gpt.post("/rerank", cast_to=object, body={"query": "q", "documents": ["a", "b"]})
    assert [result["index"] for result in ranks["results"]] == [0, 1]


async def test_images(sim, gpt):
    made = await gpt.images.generate(model="m", prompt="A cat")
    edited = await gpt.images.edit(model="m", prompt="Un été\r\n", image=FILE)

    assert made.data[0].b64_json == edited.data[0].b64_json == "iVBORw0KGgo="
    assert sim.requests[1].json == {"model": "m", "prompt": "Un été\r\n"}


async def test_speech(sim, gpt):
    sim.script(Reply(Answer("a b")))
    speech = await gpt.audio.speech.create(model="m", voice="alloy", input="Go")
    assert (speech.content, sim.requests[0].sent) == (b"\xff\xfba\xff\xfb b", 2)


async def test_transcripts(sim, gpt):
    create, asked = gpt.audio.transcriptions.create, {"model": "m", "file": FILE}
    assert (await create(**asked, stream=False)).text == USUAL
    assert await create(**asked, response_format="text") == f"{USUAL}\n"
    assert (await gpt.audio.translations.create(**asked)).text == USUAL

    *deltas, done = [event async for event in await create(**asked, stream=True)]
    assert "".join(event.delta for event in deltas) == done.text == USUAL
    assert [(it.model, it.stream) for it in sim.requests] == [("m", False)] * 3 + [("m", True)]
