"""A translated answer keeps its meaning, and what it loses is told."""

import pytest

from proxy.simulator import Answer, Call, Reply
from tests.support.dialogue import reasoning, tool, user
from tests.support.formats import CHAT, FORMATS, MESSAGES, RESPONSES, payloads
from tests.support.rig import FROM_B, results
from tests.translation.scripts import chat, message, messages, responses

NO = "I cannot help with that."
REFUSAL = {"type": "refusal", "refusal": NO}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
SOURCE = {"type": "url_citation", "url": "https://example.com"}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aW1n"}}
SCRIPTS = {CHAT: chat, RESPONSES: responses, MESSAGES: messages}


def to_every_other(cases):
    """A case is a target's format and what it answers, and perhaps more."""
    return [
        pytest.param(client, *case, id=f"{name} from {case[0].name} to {client.name}")
        for name, case in cases
        for client in FORMATS
        if client is not case[0]
    ]


def words(api, said):
    """The text and the refusal, as the format keeps them apart."""
    final = said.final
    if api is CHAT:
        return said.text, final.choices[0].message.refusal
    if api is RESPONSES:
        parts = [part for item in final.output for part in item.content]
        return said.text, "".join(part.refusal for part in parts if part.type == "refusal")
    *text, last = [block.text for block in final.content]
    return ("".join(text), last) if said.stop == "refusal" else (said.text, None)


REFUSALS = [
    ("alone", (CHAT, [{"refusal": NO[:5]}, {"refusal": NO[5:]}], "")),
    ("after text", (CHAT, [{"content": "We"}, {"content": "ll."}, {"refusal": NO}], "Well.")),
    ("a part", (CHAT, [{"content": [REFUSAL]}], "")),
    ("alone", (RESPONSES, [message(REFUSAL)], "")),
    ("after text", (RESPONSES, [message("Well.", REFUSAL)], "Well.")),
]


@pytest.mark.parametrize(("client", "target", "answer", "text"), to_every_other(REFUSALS))
async def test_a_refusal_takes_the_clients_own_form(only, a, client, target, answer, text, stream):
    a.script(SCRIPTS[target](stream, *answer))
    said = await (await only(target)).ask(client, stream=stream)
    assert words(client, said) == (text, NO)


async def test_the_reason_for_claudes_refusal_is_passed_on(only, a, stream):
    details = {"type": "refusal", "explanation": NO}
    a.script(messages(stream, stop_reason="refusal", stop_details=details))
    text = await (await only(MESSAGES)).text(CHAT, stream=stream)
    assert (f'"refusal":"{NO}"' in text, '"content_filter"' in text) == (True, True)


def texts(api, said):
    if api is CHAT:
        return said.text.split("\n\n")
    if api is MESSAGES:
        return [block.text for block in said.final.content]
    return [part.text for item in said.final.output for part in item.content]


ONE, TWO = "Let me add 1", "2 is the answer"
APART = [
    ("two messages", (RESPONSES, [message(ONE), message(TWO)])),
    ("a search", (RESPONSES, [message(ONE), {"type": "web_search_call"}, message(TWO)])),
    ("two blocks", (MESSAGES, [ONE, TWO])),
    ("a search", (MESSAGES, [ONE, SEARCH, FOUND, TWO])),
]


@pytest.mark.parametrize(("client", "target", "answer"), to_every_other(APART))
async def test_separate_texts_are_kept_apart(only, a, client, target, answer, stream):
    a.script(SCRIPTS[target](stream, *answer))
    assert texts(client, await (await only(target)).ask(client, stream=stream)) == [ONE, TWO]


async def test_text_on_either_side_of_groqs_own_tool_is_kept_apart(only, a):
    a.script(chat(True, {"content": ONE}, {"executed_tools": [{"index": 0}]}, {"content": TWO}))
    assert texts(MESSAGES, await (await only(CHAT)).ask(MESSAGES)) == [ONE, TWO]


async def test_texts_that_white_space_parts_get_no_more(only, a, stream):
    a.script(responses(stream, message("One.\n"), message("Two."), message(" Three.")))
    assert (await (await only(RESPONSES)).ask(CHAT, stream=stream)).text == "One.\nTwo. Three."


@pytest.mark.parametrize("client", [CHAT, RESPONSES], ids=lambda each: each.name)
async def test_a_sentence_that_a_citation_cuts_is_one_text(only, a, client, stream):
    cited = {"type": "text", "text": "42", "citations": [SOURCE]}
    a.script(messages(stream, "It costs $", cited, ".50."))
    said = await (await only(MESSAGES)).ask(client, stream=stream)
    assert texts(client, said) == ["It costs $42.50."]


UNTRANSLATABLE = [
    ("an image", (RESPONSES, [{"type": "image_generation_call", "result": "aW1n"}])),
    ("a caption", (RESPONSES, [{"type": "image_generation_call", "result": "aW"}, message("A")])),
    ("audio", (RESPONSES, [message({"type": "output_audio", "data": "aW1n"})])),
    ("an approval", (RESPONSES, [{"type": "mcp_approval_request"}])),
    ("the unknown", (RESPONSES, [{"type": "hologram"}])),
    ("an image", (CHAT, [{"images": [PICTURE]}])),
    ("an image part", (CHAT, [{"content": [PICTURE]}])),
    ("audio", (CHAT, [{"audio": {"data": "aW1n"}}])),
    ("an image", (MESSAGES, [{"type": "image", "source": {}}])),
    ("a search alone", (MESSAGES, [SEARCH, FOUND])),
]


@pytest.mark.parametrize(("client", "target", "answer"), to_every_other(UNTRANSLATABLE))
async def test_an_answer_that_cannot_cross_falls_back(start, a, client, target, answer, stream):
    proxy = await start(provider_a={"api": target.name})
    a.script(SCRIPTS[target](stream, *answer))
    assert (await proxy.ask(client, stream=stream)).text == FROM_B
    assert results(await proxy.turn()) == [("a", "malformed"), ("b", "ok")]


ANNOTATED = {"type": "output_text", "text": "Hi", "annotations": [SOURCE]}
LOSSES = [
    ("a search", (RESPONSES, [{"type": "web_search_call"}, message("Hi")], "web_search_call")),
    ("a source", (RESPONSES, [message(ANNOTATED)], "citations")),
    ("a search", (MESSAGES, [SEARCH, "Hi"], "server_tool_use")),
    ("a source", (MESSAGES, [{"type": "text", "text": "Hi", "citations": [SOURCE]}], "citations")),
    (
        "a source",
        (CHAT, [{"content": "H"}, {"content": "i", "annotations": [SOURCE]}], "citations"),
    ),
]


@pytest.mark.parametrize(("client", "target", "answer", "lost"), to_every_other(LOSSES))
async def test_what_an_answer_loses_is_told(only, a, client, target, answer, lost, stream):
    proxy = await only(target)
    a.script(SCRIPTS[target](stream, *answer))
    said = await proxy.ask(client, stream=stream)
    assert (said.text, (await proxy.turn())["dropped"]) == ("Hi", [f"answer.{lost}"])
    assert stream or said["dropped"] == f"answer.{lost}"


async def test_empty_placeholders_are_ignored(only, a, stream):
    audio = {"data": "", "expires_at": 0, "id": "", "transcript": ""}
    empty = {"audio": audio, "function_call": {"name": "", "arguments": ""}, "refusal": ""}
    a.script(chat(stream, {"content": "Hi", "images": [{}], "annotations": [], **empty}))
    said = await (await only(CHAT)).ask(MESSAGES, stream=stream)
    assert (said.text, said.calls, said.stop, said["dropped"]) == ("Hi", [], "end_turn", None)


async def test_mistrals_thinking_is_reasoning_wherever_it_comes(only, a, stream):
    def thinks(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    one, two = {"type": "text", "text": "A"}, {"type": "text", "text": "B"}
    a.script(chat(stream, *({"content": it} for it in ([thinks("Hm")], [one], [thinks("."), two]))))
    said = await (await only(CHAT)).ask(MESSAGES, stream=stream)
    assert (said.text, reasoning(MESSAGES, said)) == ("AB", "Hm.")


PATCH = "*** Begin Patch\n*** End Patch"
CUSTOM = [{"type": "custom", "name": "apply_patch"}]


@pytest.mark.parametrize(
    "arguments",
    [
        {"patch": PATCH},
        {"input": None, "content": PATCH},
        {"input": PATCH, "why": "to fix it"},
        '"*** Begin Patch\\n*** End Patch"',
        PATCH,
    ],
)
async def test_a_custom_tools_one_string_is_found(only, a, arguments, stream):
    a.script(Reply(Answer("", calls=[Call("apply_patch", arguments)])))
    text = await (await only(CHAT)).text(RESPONSES, stream=stream, tools=CUSTOM)
    [call] = (payloads(text)[-1]["response"] if stream else payloads(f"data: {text}")[0])["output"]
    assert (call["type"], call["input"]) == ("custom_tool_call", PATCH)


@pytest.mark.parametrize("arguments", [{}, {"patch": PATCH, "dry_run": True}, '{"input": "*'])
async def test_a_custom_call_with_no_one_string_falls_back(start, a, arguments, stream):
    proxy = await start(provider_a={"api": "chat"})
    a.script(Reply(Answer("", calls=[Call("apply_patch", arguments)])))
    assert (await proxy.ask(RESPONSES, stream=stream, tools=CUSTOM)).text == FROM_B


@pytest.mark.parametrize(("nested", "name"), [(False, "weather"), (True, "weather__weather")])
async def test_a_call_in_a_namespace_of_its_own_name_is_the_offered_tools(only, sent, nested, name):
    offered = tool(RESPONSES)
    if nested:
        offered = {"type": "namespace", "name": "weather", "tools": [offered]}
    call = {"call_id": "c", "name": "weather", "namespace": "weather", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c", "output": "Sun"}
    history = user("Go"), {"type": "function_call", **call}, result
    body, _ = await sent(await only(MESSAGES), RESPONSES, *history, tools=[offered])
    assert [body["tools"][0]["name"], body["messages"][1]["content"][0]["name"]] == [name, name]


@pytest.mark.parametrize("client", [CHAT, RESPONSES], ids=lambda each: each.name)
async def test_an_answer_with_no_room_to_begin_falls_back(start, a, client, stream):
    proxy = await start(provider_a={"api": "messages"})
    a.script(messages(stream, stop_reason="model_context_window_exceeded"))
    assert (await proxy.ask(client, stream=stream)).text == FROM_B
    assert results(await proxy.turn()) == [("a", "context"), ("b", "ok")]
