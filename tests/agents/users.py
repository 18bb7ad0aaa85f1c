"""Each agent as a user has it: set up for a provider of their own, with a task typed at a shell."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from tests.agents.launchers import Agent, ClaudeCode, Codex, GeminiCli, Opencode


@dataclass(frozen=True)
class User:
    agent: Agent
    arguments: str
    """With the task last."""
    variables: dict[str, str]
    settings: Callable[[str], dict[str, str]]
    """The files in their home that send the agent to a URL, or to a login."""


def _claudes(url):
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "theirs", "CLAUDE_CODE_USE_VERTEX": "1"}
    cloud = {"ANTHROPIC_VERTEX_BASE_URL": url, "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1"}
    return {".claude/settings.json": json.dumps({"env": env | cloud})}


def _opencodes(url):
    options = {"baseURL": f"{url}/v1", "apiKey": "theirs"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"coder": {}}}
    settings = {"$schema": "none", "model": "theirs/coder", "provider": {"theirs": provider}}
    return {".config/opencode/opencode.jsonc": f"// Mine\n{json.dumps(settings)[:-1]},}}"}


def _geminis(_):
    settings = {
        "security": {"auth": {"selectedType": "oauth-personal"}},
        "privacy": {"usageStatisticsEnabled": False},
        "model": {"disableLoopDetection": True},  # Its own would end a loop before ours does.
        "general": {"enableAutoUpdate": False},
    }
    return {".gemini/settings.json": json.dumps(settings)}


USERS = (
    User(
        ClaudeCode(),
        "--allowedTools Bash -p Go",
        {
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "METADATA_SERVER_DETECTION": "none",
            **ClaudeCode.QUIET,
        },
        _claudes,
    ),
    User(
        Codex(),
        "exec --skip-git-repo-check --sandbox workspace-write -c hide_agent_reasoning=true Go",
        {},
        lambda url: {".codex/config.toml": Codex.CONFIG.format(url=url)},
    ),
    User(Opencode(), "run --pure Go", Opencode.QUIET, _opencodes),
    User(GeminiCli(), "--yolo --model gemini-3.1-pro-preview -p Go", GeminiCli.QUIET, _geminis),
)
