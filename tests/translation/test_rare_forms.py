"""The less usual things that a request or an answer may hold: each crosses, or is refused."""

import json

import pytest

from proxy.simulator import Raw, Status
from tests.support.dialogue import reasoning, results, user
from tests.support.formats import CHAT, DONE, MESSAGES, RESPONSES, chunk, event


def text(words):
    return {"type": "text", "text": words}


def file(data):
    return {"type": "file", "file": {"file_data": data}}


def document(kind, **source):
    return {"type": "document", "source": {"type": kind, **source}}


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ({"type": "tool_reference", "tool_name": "grep"}, "The tool grep can now be called."),
        (
            {"type": "search_result", "title": "Rain", "source": "u", "content": [text("Wet.")]},
            "Rain (u)\n\nWet.",
        ),
        (document("content", content=[text("Wet.")]) | {"title": "Rain"}, "Rain\n\nWet."),
    ],
    ids=["a tool reference", "a search result", "a document of blocks"],
)
async def test_a_block_that_chat_lacks_becomes_text(only, sent, block, words):
    body, _ = await sent(await only(CHAT), MESSAGES, user([block]))
    assert body["messages"] == [user(words)]


async def test_chats_text_parts_text_files_and_refusals_reach_messages(only, sent):
    refusal = {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}
    first = user([text("Read it."), file("data:text/csv;base64,YSxi")]) | {"name": "ada"}
    body, dropped = await sent(await only(MESSAGES), CHAT, first, refusal, user("Do."))
    assert [each["content"] for each in body["messages"]] == [
        [text("Read it."), document("text", media_type="text/plain", data="a,b")],
        [text("No.")],
        [text("Do.")],
    ]
    assert dropped == "name"


async def test_chats_custom_tool_becomes_a_function_of_one_argument(only, sent):
    call = {"id": "c", "type": "custom", "custom": {"name": "patch", "input": "+ line"}}
    history = [
        user("Go"),
        {"role": "assistant", "tool_calls": [call]},
        *results(CHAT, [("c", "Ok")]),
    ]
    tools = [{"type": "custom", "custom": {"name": "patch"}}]
    body, _ = await sent(await only(MESSAGES), CHAT, *history, tools=tools)
    assert body["tools"][0]["input_schema"]["required"] == ["input"]
    assert body["messages"][1]["content"][0]["input"] == {"input": "+ line"}


@pytest.mark.parametrize(
    ("client", "target", "part", "why"),
    [
        (CHAT, MESSAGES, file("data:text/plain;base64,/w=="), "not UTF-8"),
        (CHAT, MESSAGES, file("data:application/zip;base64,UEs="), "application/zip"),
        (MESSAGES, CHAT, document("url", url="https://a.example/b.pdf"), "by its URL"),
        (MESSAGES, CHAT, document("hologram"), "the source 'hologram' at `messages[0].content[0]`"),
    ],
    ids=["broken text", "an archive", "a URL", "an unknown source"],
)
async def test_a_file_that_cannot_cross_is_refused_by_name(only, a, client, target, part, why):
    response = await (await only(target)).post(client, user([part]))
    assert (response.status, a.requests) == (400, [])
    assert why in (await response.json())["error"]["message"]


def call_piece(index, arguments, name=None):
    function = {"name": name, "arguments": arguments}
    return chunk({"tool_calls": [{"index": index, "id": name, "function": function}]})


@pytest.mark.parametrize(
    ("pieces", "why"),
    [
        ([call_piece(0, "{}")], "has no name"),
        ([call_piece(0, "{}", "f"), call_piece(1, "{}", "g"), call_piece(0, "}")], "went on after"),
    ],
    ids=["nameless", "longer than its JSON"],
)
async def test_a_call_that_makes_no_sense_fails_the_answer(only, a, pieces, why):
    a.script(Raw([*pieces, chunk(finish="tool_calls"), DONE]))
    heard = await (await only(CHAT)).text(MESSAGES)
    assert (why in heard, "message_stop" in heard) == (True, False)


async def test_white_space_in_many_pieces_goes_out_with_the_first_word(only, a):
    pieces = [chunk({"content": each}) for each in ("\n", " ", "\t", "Hi", " you")]
    a.script(Raw([*pieces, chunk(finish="stop"), DONE]))
    assert (await (await only(CHAT)).ask(MESSAGES)).text == "\n \tHi you"


async def test_the_parts_of_a_reasoning_summary_become_paragraphs(only, a):
    def about(name, **fields):
        return event({"type": f"response.{name}", "output_index": 0, **fields})

    events = [about("output_item.added", item={"type": "reasoning"})]
    for at, words in enumerate(["First.", "Then."]):
        events.append(about("reasoning_summary_part.added", summary_index=at))
        events.append(about("reasoning_summary_text.delta", delta=words))
    a.script(Raw([*events, about("completed", response={"status": "completed"})]))
    assert reasoning(MESSAGES, await (await only(RESPONSES)).ask(MESSAGES)) == "First.\n\nThen."


async def test_a_whole_responses_refusal_is_heard(only, a):
    output = [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]
    a.script(Status(200, json.dumps({"status": "completed", "output": output})))
    said = await (await only(RESPONSES)).ask(CHAT, stream=False)
    assert said.final.choices[0].message.refusal == "No."
