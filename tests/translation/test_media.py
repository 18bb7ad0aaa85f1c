"""Images and files on their way to a target that labels, wraps or lacks them otherwise."""

import base64

import pytest

from proxy.simulator import Status
from tests.support.dialogue import assistant, results, user
from tests.support.formats import CHAT, MESSAGES, RESPONSES

JPEG = base64.b64encode(b"\xff\xd8\xff\xe0 and so on").decode()
LINK = "https://a.example/b.pdf"


def image(api, label="image/jpeg"):
    url = f"data:{label};base64,{JPEG}"
    return {
        CHAT: {"type": "image_url", "image_url": {"url": url}},
        RESPONSES: {"type": "input_image", "image_url": url},
        MESSAGES: {
            "type": "image",
            "source": {"type": "base64", "media_type": label, "data": JPEG},
        },
    }[api]


async def test_an_old_screenshot_becomes_a_note_for_a_text_model(start, a, b, api):
    b.vendor = "deepseek"
    proxy = await start(provider_b={"api": "chat", "preset": "deepseek"})
    a.script(Status(503))
    said = await proxy.ask(api, user([image(api)]), "A cat.", user("Go on"))
    assert (said["target"], said["dropped"]) == ("b", "image")
    assert "An image was here" in b.requests[0].json["messages"][0]["content"]
    assert "image" in (await proxy.turn())["dropped"]


async def test_a_tools_screenshot_is_needed_until_the_assistant_has_answered_to_it(start, a):
    proxy = await start(target_a={"profile": {"images": False}})
    call = assistant(MESSAGES, "", [("c", "shot", {})])
    turn = [user("Look"), *call, *results(MESSAGES, [("c", [image(MESSAGES)])])]
    assert (await proxy.ask(MESSAGES, *turn))["target"] == "b"
    assert (await proxy.ask(MESSAGES, *turn, "A cat.", user("Go on")))["target"] == "a"
    assert JPEG.encode() not in a.requests[0].body


async def test_a_server_that_turns_out_to_take_only_text_is_asked_again(start, a, api):
    a.script(Status(400, {"error": {"message": "qwen is not a multimodal model"}}))
    said = await (await start()).ask(api, user([image(api)]), "A cat.", user("Go on"))
    assert (said["target"], said["dropped"]) == ("a", "image")
    assert [JPEG.encode() in seen.body for seen in a.requests] == [True, False]


@pytest.mark.parametrize("label", ["image/png", "application/octet-stream"])
async def test_claude_gets_an_image_under_its_true_type(only, a, sent, api, label):
    proxy = await only(MESSAGES, model="claude-opus-5-6")
    body, _ = await sent(proxy, api, user([image(api, label)]))
    assert (body["messages"][0]["content"], len(a.requests)) == ([image(MESSAGES)], 1)


async def test_so_does_the_clients_own_claude_once_it_has_refused(only, sent):
    body, _ = await sent(await only(MESSAGES), MESSAGES, user([image(MESSAGES, "image/png")]))
    assert body["messages"][0]["content"] == [image(MESSAGES)]


@pytest.mark.parametrize("preset", [None, "deepseek"])
@pytest.mark.parametrize(
    "data",
    [
        "data:text/csv;base64,YSxi",
        "data:application/json;base64,YSxi",
        "data:text/csv,a%2Cb",
        "YSxi",
    ],
)
async def test_a_text_file_reaches_chat_as_text(only, sent, preset, data):
    file = {"type": "input_file", "filename": "a.csv", "file_data": data}
    body, _ = await sent(await only(CHAT, preset=preset), RESPONSES, user([file]))
    assert body["messages"] == [user("<file name='a.csv'>\na,b\n</file>")]


async def test_mistrals_documents_cross_both_ways(only, sent):
    part = {"type": "document_url", "document_url": LINK}
    document = {"type": "document", "source": {"type": "url", "url": LINK}}
    body, _ = await sent(await only(MESSAGES), CHAT, user([part]))
    assert body["messages"][0]["content"] == [document]
    body, _ = await sent(await only(CHAT, preset="mistral"), MESSAGES, user([document]))
    assert body["messages"][0]["content"] == [part]


async def test_a_link_to_a_document_goes_in_the_format_that_takes_one(start, a):
    proxy = await start(provider_a={"api": ["chat", "responses"]})
    await proxy.ask(MESSAGES, user([{"type": "document", "source": {"type": "url", "url": LINK}}]))
    assert a.requests[0].json["input"][0]["content"] == [{"type": "input_file", "file_url": LINK}]


async def test_a_text_file_in_chat_reaches_a_fallback_at_openai_as_text(only, sent):
    file = {"filename": "a.txt", "file_data": "data:text/plain;base64,aGk="}
    proxy = await only(CHAT, preset="openai", model="gpt-5.2")
    body, _ = await sent(proxy, CHAT, user([{"type": "file", "file": file}]))
    assert body["messages"] == [user("<file name='a.txt'>\nhi\n</file>")]
