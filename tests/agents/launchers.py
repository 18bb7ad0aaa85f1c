"""The coding agents: how to start each against a URL, and how a model asks it to run a command."""

import json
from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from proxy.simulator import Call
from tests.agents.sandbox import Run, Sandbox, installed


@dataclass(frozen=True)
class Agent(ABC):
    name: ClassVar[str]
    api: ClassVar[str]
    session_header: ClassVar[str]
    session_field: ClassVar[str]
    """Where the first line of its output names the session."""
    shortest_idle_limit: ClassVar[int] = 3

    idle_limit: int | None = None
    """Seconds of silence after which it gives up on a stream, in place of its default."""

    @property
    def program(self) -> Path:
        return installed(f"npm/node_modules/.bin/{self.name}")

    @abstractmethod
    def start(self, sandbox: Sandbox, url: str, prompt: str) -> AbstractAsyncContextManager[Run]:
        """Gives it one task, with `url` as its provider and leave to make empty files."""

    def session_id(self, run: Run) -> str:
        """The id that it reports for its own session."""
        return json.loads(run.output.splitlines()[0])[self.session_field]

    @abstractmethod
    def shell_call(self, request: dict, command: str) -> Call | None:
        """The call that runs a command, or None if this request offers no shell."""

    @abstractmethod
    def has_tool_result(self, request: dict) -> bool: ...


class ClaudeCode(Agent):
    name = "claude"
    api = "messages"
    session_header = "x-claude-code-session-id"
    session_field = "session_id"
    shortest_idle_limit = 10
    QUIET: ClassVar = {
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
    }

    def start(self, sandbox, url, prompt):
        options = ["--output-format", "json", "--allowedTools", "Bash(touch:*),Bash(mktemp:*)"]
        variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", **self.QUIET}
        if self.idle_limit:  # On bytes. Its other limit, on events, cannot be made as short.
            variables["CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS"] = str(self.idle_limit * 1000)
        return sandbox.start([self.program, "-p", prompt, *options], variables)

    def shell_call(self, request, command):
        offered = any(tool["name"] == "Bash" for tool in request.get("tools", ()))
        return Call("Bash", {"command": command}) if offered else None

    def has_tool_result(self, request):
        contents = [message["content"] for message in request["messages"]]
        blocks = [block for content in contents if isinstance(content, list) for block in content]
        return any(block["type"] == "tool_result" for block in blocks)


class Codex(Agent):
    name = "codex"
    api = "responses"
    session_header = "session-id"
    session_field = "thread_id"

    CONFIG = """\
model_provider = "backstay"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
plugins = false

[model_providers.backstay]
name = "backstay"
base_url = "{url}/v1"
env_key = "BACKSTAY_KEY"
wire_api = "responses"
"""

    def start(self, sandbox, url, prompt):
        settings = sandbox.home / ".codex"
        settings.mkdir(exist_ok=True)
        config = self.CONFIG.format(url=url)
        if self.idle_limit:
            config += f"stream_idle_timeout_ms = {self.idle_limit * 1000}\n"
        (settings / "config.toml").write_text(config)
        options = ["--json", "--skip-git-repo-check", "--sandbox", "workspace-write"]
        return sandbox.start([self.program, "exec", *options, prompt], {"BACKSTAY_KEY": "dummy"})

    def shell_call(self, request, command):
        # Its default model gets its tools in the input, and calls them from JavaScript.
        if not any(item.get("type") == "additional_tools" for item in request["input"]):
            return None
        script = f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
        return Call("exec", script, custom=True)

    def has_tool_result(self, request):
        return any(item.get("type") == "custom_tool_call_output" for item in request["input"])


class Opencode(Agent):
    name = "opencode"
    api = "chat"
    session_header = "x-opencode-session-id"
    session_field = "sessionID"
    QUIET: ClassVar = {
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
    }

    def start(self, sandbox, url, prompt):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
            "models": {"coder": {}},
        }
        if self.idle_limit:
            provider["options"]["chunkTimeout"] = self.idle_limit * 1000
        variables = {
            "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"backstay": provider}}),
            **self.QUIET,
        }
        options = ["--pure", "--format", "json", "--model", "backstay/coder"]
        return sandbox.start([self.program, "run", *options, prompt], variables)

    def shell_call(self, request, command):
        offered = any(tool["function"]["name"] == "bash" for tool in request.get("tools", ()))
        return Call("bash", {"command": command}) if offered else None

    def has_tool_result(self, request):
        return any(message["role"] == "tool" for message in request["messages"])


class GeminiCli(Agent):
    """It sends no session header, so it is not among `AGENTS`."""

    name = api = "gemini"
    QUIET: ClassVar = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "METADATA_SERVER_DETECTION": "none"}

    def start(self, sandbox, url, prompt):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
        }
        (sandbox.home / ".gemini").mkdir(exist_ok=True)
        (sandbox.home / ".gemini/settings.json").write_text(json.dumps(settings))
        variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy", **self.QUIET}
        options = ["--yolo", "--model", "gemini-3.1-pro-preview"]
        return sandbox.start([self.program, "-p", prompt, *options], variables)

    def shell_call(self, request, command):
        offered = "run_shell_command" in json.dumps(request.get("tools"))
        return Call("run_shell_command", {"command": command}) if offered else None

    def has_tool_result(self, request):
        return any(it in json.dumps(request) for it in ('"functionResponse"', '"tool_result"'))


AGENTS = (ClaudeCode(), Codex(), Opencode())
