"""Strict mode refuses what the clouds do."""

import aiohttp
import pytest


def said(role, *parts):
    return {"role": role, "parts": parts}


def turn(role, *content):
    return {"role": role, "content": content}


GO, ASK = said("user", {"text": "Go"}), turn("user", {"text": "Go"})
CALL = {"functionCall": {"name": "f"}}
FILLED = said("model", CALL | {"thought_signature": "skip_thought_signature_validator"})
RESULT = said("user", {"function_response": {"name": "f", "response": {}}})
USE = turn("assistant", {"toolUse": {"toolUseId": "a", "name": "f", "input": {}}})
USED = turn("user", {"toolResult": {"toolUseId": "a", "content": []}})
SPEC = {"name": "f", "inputSchema": {"json": {"type": "object"}}}
CLAUDE = {"max_tokens": 9, "messages": [{"role": "user", "content": "Go"}]}

# A vendor, a path, and a body that it takes there. An earlier turn's call needs no signature.
GEMINI = (
    "google",
    "/v1beta/models/gemini-3-pro:generateContent",
    {
        "contents": [
            GO,
            said("model", CALL),
            RESULT,
            said("model", {"text": "?"}),
            GO,
            FILLED,
            RESULT,
        ]
    },
)
OLD_GEMINI = (
    "vertex",
    "/models/gemini-2.5-pro:generateContent",
    {"contents": [GO, said("model", CALL), RESULT]},
)
COUNT = "google", "/models/gemini-3-pro:countTokens", {"contents": [GO]}
CONVERSE = "bedrock", "/model/m/converse", {"messages": [ASK]}
BEDROCK = (
    "bedrock",
    "/model/us.anthropic.claude-sonnet-4-20250514-v1:0/invoke",
    CLAUDE | {"anthropic_version": "bedrock-2023-05-31", "anthropic_beta": ["effort-2025-11-24"]},
)
VERTEX = (
    "vertex",
    "/models/claude-opus-4-7:rawPredict",
    CLAUDE | {"anthropic_version": "2026-10-21"},
)


def declared(**function):
    return {"tools": [{"functionDeclarations": [{"name": "f"} | function]}]}


@pytest.mark.parametrize(
    ("sound", "change", "words"),
    [
        (GEMINI, {"generation_config": {"max_tokens": 1}}, "max_tokens"),
        (GEMINI, declared(name="1f"), "function name"),
        (GEMINI, declared(parameters={"properties": {"a": {"const": 1}}}), "const"),
        (GEMINI, {"contents": [GO, FILLED, GO]}, "must equal"),
        (GEMINI, {"contents": [RESULT]}, "immediately after"),
        (GEMINI, {"contents": [said("user")]}, "must not be empty"),
        (GEMINI, {"contents": [said("user", {})]}, "oneof"),
        (OLD_GEMINI, {"contents": [said("user", {"text": ""})]}, "text parameter"),
        (GEMINI, {"contents": [GO, said("model", CALL), RESULT, FILLED, RESULT]}, "missing a"),
        (OLD_GEMINI, {"generationConfig": {"thinkingConfig": {"thinkingLevel": "LOW"}}}, "level"),
        (COUNT, {"systemInstruction": GO}, "Unknown name"),
        (CONVERSE, {"model": "m"}, "Extra inputs"),
        (CONVERSE, {"messages": [ASK, ASK]}, "alternate"),
        (CONVERSE, {"messages": [turn("user", {"text": " "})]}, "blank"),
        (CONVERSE, {"messages": [ASK, USE, USED]}, "toolConfig field"),
        (
            CONVERSE,
            {"messages": [ASK, USE, ASK], "toolConfig": {"tools": [{"toolSpec": SPEC}]}},
            "Expected toolResult",
        ),
        (CONVERSE, {"toolConfig": {"tools": [{"toolSpec": SPEC | {"name": "a.b"}}]}}, "pattern"),
        (BEDROCK, {"model": "m"}, "model: Extra"),
        (BEDROCK, {"stream": True}, "stream: Extra"),
        (BEDROCK, {"anthropic_version": "2026-10-21"}, "Invalid API version"),
        (BEDROCK, {"anthropic_beta": ["web-search-2025-03-05"]}, "invalid beta flag"),
        (VERTEX, {"anthropic_version": None}, "Field required"),
        (VERTEX, {"temperature": 1}, "Sampling"),
        (VERTEX, {"cache_control": {}}, "cache_control: Extra inputs are not permitted"),
        (VERTEX, {"anthropic-beta": "effort-2025-11-24, new"}, "Unexpected value(s) `new`"),
    ],
)
async def test_a_cloud_refuses(sim, sound, change, words):
    sim.vendor, path, body = sound
    changed = (
        {"json": body, "headers": change} if "anthropic-beta" in change else {"json": body | change}
    )
    async with aiohttp.ClientSession(sim.url) as session:
        taken = await session.post(path, json=body)
        assert taken.status == 200, await taken.text()
        refused = await session.post(path, **changed)
        assert (refused.status, words in (text := await refused.text())) == (400, True), text
