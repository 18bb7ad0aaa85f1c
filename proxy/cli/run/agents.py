"""Pointing agents and SDKs at the proxy, over their own settings and without changing those."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from proxy.cli.output import fail
from proxy.cli.run import opencode
from proxy.cli.run.settings import block, read
from proxy.config.address import is_loopback

ANY_KEY = "backstay"
"""Agents insist on a key, which a proxy with no clients ignores."""
CODEX_PROVIDER = "backstay-run"
"""A name that no user's provider has."""
EVERY_ADDRESS = ("0.0.0.0", "::")


@dataclass(frozen=True, slots=True)
class Vendor:
    formats: tuple[str, ...]
    urls: Mapping[str, str]
    """The variables that give its address, each with the path that it needs."""
    keys: tuple[str, ...]
    """The first is the one that is set."""
    headers: str
    separator: str


ANTHROPIC = Vendor(
    ("messages",),
    {"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_URL": ""},
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    "ANTHROPIC_CUSTOM_HEADERS",
    "\n",
)
OPENAI = Vendor(
    ("chat", "responses"),
    {"OPENAI_BASE_URL": "/v1", "OPENAI_API_BASE": "/v1"},
    ("OPENAI_API_KEY", "CODEX_API_KEY"),
    "OPENAI_CUSTOM_HEADERS",
    "\n",
)
GOOGLE = Vendor(
    ("gemini",),
    {"GOOGLE_GEMINI_BASE_URL": ""},
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "GEMINI_CLI_CUSTOM_HEADERS",
    ",",
)
VENDORS = (ANTHROPIC, OPENAI, GOOGLE)

# Each takes an agent to a cloud or a login, whatever address it is given.
_CLAUDES_DETOURS = (
    *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
    *("CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_GATEWAY", "CLAUDE_CODE_USE_ANTHROPIC_AWS"),
    *("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "ANTHROPIC_UNIX_SOCKET"),
)
_GOOGLES_DETOURS = (
    *("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_GCA"),
    "GEMINI_CLI_USE_COMPUTE_ADC",
)
_CODEX_DETOUR = re.compile(r"(-c=?|--config=)?model_provider\s*=.*|--oss|--remote(=.*)?")
_CLAUDES_MODELS = re.compile(r"ANTHROPIC_\w*MODEL\w*|CLAUDE_CODE_SUBAGENT_MODEL")
_GEMINIS_SIGN_IN = "gemini-api-key"
_PROGRAMS = ("claude", "claude-code", "codex", "gemini", "gemini-cli")
_LAUNCHERS = (
    *("npx", "bunx", "pnpx", "npm", "pnpm", "yarn", "bun", "node", "env", "nice", "nohup"),
    *("time", "timeout", "stdbuf", "caffeinate", "systemd-inhibit"),
)


@dataclass(frozen=True, slots=True)
class Destination:
    url: str
    """The run's base URL."""
    key: str | None
    forwarded: Collection[str]
    """The formats in which the proxy needs the agent's own credential."""

    def forwards(self, vendor: Vendor) -> bool:
        return any(each in self.forwarded for each in vendor.formats)


def refuse_detours(words: Sequence[str]) -> None:
    """Those that outrank all that a run can set."""
    agent, at = _agent_in(words)
    if agent == "codex" and (word := next(filter(_CODEX_DETOUR.fullmatch, words[at:]), None)):
        fail(f"{word} would take Codex round the proxy. Leave it out.", 2)
    if agent == "gemini" and Path.cwd() != Path.home():
        sign_in = block(read(file := Path(".gemini/settings.json")), "security", "auth")
        if sign_in.get("selectedType", _GEMINIS_SIGN_IN) != _GEMINIS_SIGN_IN:
            fail(f"selectedType in {file} would take Gemini CLI round the proxy. Remove it.", 2)


def pointed(
    words: Sequence[str], inherited: Mapping[str, str], to: Destination, scratch: Path
) -> tuple[list[str], dict[str, str]]:
    """The command and its variables. All agents are provided for, since a script may start any."""
    words, (agent, at) = [*words], _agent_in(words)
    detours = (*_CLAUDES_DETOURS, *_GOOGLES_DETOURS)
    variables = {name: it for name, it in inherited.items() if name not in detours}
    variables["BACKSTAY_KEY"] = key = to.key or ANY_KEY
    for vendor in VENDORS:
        _point_sdk(vendor, variables, to)
    _skip_egress_proxy(variables, urlsplit(to.url).hostname or "")
    variables["GEMINI_CLI_AUTH_OVERRIDE"] = _GEMINIS_SIGN_IN
    variables["OPENCODE_CONFIG_CONTENT"] = opencode.config(words, to.url, key, to.forwarded)

    options = {"codex": _codex_options(to)}
    if to.forwards(ANTHROPIC):
        options["claude"] = _claudes_options(to)
        if agent == "claude" and any(word.startswith("--settings") for word in words):
            fail("With forward_auth, the run needs Claude Code's --settings. Leave yours out.", 2)
    else:
        # It then takes no address, cloud, login or model from its files.
        variables |= {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1", **_claudes_models()}
        if agent == "claude":  # It would ask whether to use an API key, and save the answer.
            variables["ANTHROPIC_AUTH_TOKEN"] = variables.pop("ANTHROPIC_API_KEY")
    if "npm" in words[:at] and "--" not in words[:at] and words[at + 1 : at + 2] == ["--"]:
        at += 1  # Up to there, `npm exec` takes options for its own.
    words[at + 1 : at + 1] = options.get(agent, ())
    _put_on_path(options, scratch / "bin", variables)
    return words, variables


def _agent_in(words: Sequence[str]) -> tuple[str, int]:
    """Its plain name and its place, as in `timeout 8h npx -y @openai/codex@latest`."""
    names = [re.sub(r"@.*|\.(exe|[cm]?js)$", "", Path(word).name) for word in words]
    for at, name in enumerate(names if names[0] in _LAUNCHERS else names[:1]):
        if at and re.fullmatch(r"-p|--package|--model|--agent", words[at - 1]):
            continue
        if name in _PROGRAMS and not words[at].startswith("-"):
            return name.partition("-")[0], at
    return "", 0


def _point_sdk(vendor: Vendor, variables: dict[str, str], to: Destination) -> None:
    variables.update({name: to.url + path for name, path in vendor.urls.items()})
    if not to.forwards(vendor):
        for name in vendor.keys:
            variables.pop(name, None)
        variables[vendor.keys[0]] = to.key or ANY_KEY
    elif to.key:
        headers = variables.get(vendor.headers), f"x-backstay-key: {to.key}"
        variables[vendor.headers] = vendor.separator.join(filter(None, headers))


def _skip_egress_proxy(variables: dict[str, str], host: str) -> None:
    if is_loopback(host) or host in EVERY_ADDRESS:
        for name, other in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
            hosts = variables.get(name) or variables.get(other) or host
            variables[name] = hosts if {host, "*"} & {*hosts.split(",")} else f"{hosts},{host}"


def _codex_options(to: Destination) -> list[str]:
    """No variable gives Codex an address."""
    provider = {
        "name": "backstay",
        "base_url": f"{to.url}/v1",
        "wire_api": "responses",
        "env_key": "OPENAI_API_KEY" if to.forwards(OPENAI) else "BACKSTAY_KEY",
        "env_http_headers.x-backstay-key": "BACKSTAY_KEY",
    }
    settings = {f"model_providers.{CODEX_PROVIDER}.{key}": it for key, it in provider.items()}
    settings["model_provider"] = CODEX_PROVIDER
    return [word for key, it in settings.items() for word in ("-c", f"{key}={json.dumps(it)}")]


def _claudes_options(to: Destination) -> list[str]:
    """These outrank its files too, and leave it its login."""
    variables = {**dict.fromkeys(_CLAUDES_DETOURS, ""), "ANTHROPIC_BASE_URL": to.url}
    return ["--settings", json.dumps({"env": variables})]


def _claudes_models() -> dict[str, str]:
    usual = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    files = (
        usual / "settings.json",
        Path(".claude/settings.json"),
        Path(".claude/settings.local.json"),
    )
    found = {name: it for file in files for name, it in block(read(file), "env").items()}
    return {name: str(it) for name, it in found.items() if _CLAUDES_MODELS.fullmatch(name)}


def _put_on_path(options: Mapping[str, list[str]], folder: Path, variables: dict[str, str]) -> None:
    """A script that starts one of these by its name then gives it the options too."""
    folder.mkdir()
    for name, its in options.items():
        if program := shutil.which(name):
            words = shlex.join([str(Path(program).absolute()), *its])
            (folder / name).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
            (folder / name).chmod(0o700)
    variables["PATH"] = os.pathsep.join((str(folder), *os.get_exec_path(variables)))
