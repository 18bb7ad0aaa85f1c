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

from proxy.cli.run import opencode
from proxy.config.address import is_loopback

ANY_KEY = "backstay"
"""Agents insist on a key, which a proxy with no clients ignores."""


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
_DETOURS = re.compile(
    r"CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_\w+)|ANTHROPIC_UNIX_SOCKET"
    r"|GOOGLE_GENAI_USE_\w+|GEMINI_CLI_USE_COMPUTE_ADC"
)
_PACKAGES = {"claude-code": "claude", "opencode-ai": "opencode", "gemini-cli": "gemini"}
_RUNNERS = ("npx", "bunx", "pnpx", "npm", "pnpm", "yarn", "bun", "node")


@dataclass(frozen=True, slots=True)
class Destination:
    url: str
    """The run's base URL."""
    key: str | None
    forwarded: Collection[str]
    """The formats in which the proxy needs the agent's own credential."""

    def forwards(self, vendor: Vendor) -> bool:
        return any(each in self.forwarded for each in vendor.formats)


def pointed(
    words: Sequence[str], inherited: Mapping[str, str], to: Destination, scratch: Path
) -> tuple[list[str], dict[str, str]]:
    """The command and its variables. All agents are provided for, since a script may start any."""
    words, (agent, at) = [*words], _agent_in(words)
    variables = {name: it for name, it in inherited.items() if not _DETOURS.fullmatch(name)}
    variables["BACKSTAY_KEY"] = to.key or ANY_KEY
    for vendor in VENDORS:
        _point_sdk(vendor, variables, to)
    _skip_egress_proxy(variables, urlsplit(to.url).hostname or "")

    # With this, Claude Code takes no address, key or cloud from its settings files.
    variables["CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"] = "1"
    if agent == "claude" and not to.forwards(ANTHROPIC):
        # It would ask whether to use an API key, and save the answer.
        variables["ANTHROPIC_AUTH_TOKEN"] = variables.pop("ANTHROPIC_API_KEY")
    variables["GEMINI_CLI_AUTH_OVERRIDE"] = "gemini-api-key"
    variables["OPENCODE_CONFIG_CONTENT"] = opencode.config(
        words, inherited, to.url, to.key or ANY_KEY, to.forwarded
    )
    if agent == "codex":
        words[at + 1 : at + 1] = _codex_options(to)
    elif codex := shutil.which("codex"):
        _put_on_path(
            scratch / "codex", [str(Path(codex).absolute()), *_codex_options(to)], variables
        )
    return words, variables


def _agent_in(words: Sequence[str]) -> tuple[str, int]:
    """The program's plain name and its place, as in `npx -y @openai/codex@latest`."""
    names = [re.sub(r"@.*|\.(exe|[cm]?js)$", "", Path(word).name) for word in words]
    at = 0
    if names[0] in _RUNNERS:
        skipped = ("exec", "dlx", "x")
        later = (n for n, it in enumerate(words) if n and it[:1] != "-" and it not in skipped)
        at = next((n for n in later if words[n - 1] not in ("-p", "--package")), 0)
    return _PACKAGES.get(names[at], names[at]), at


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
    if is_loopback(host):
        for name, other in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
            hosts = variables.get(name) or variables.get(other) or host
            variables[name] = hosts if {host, "*"} & {*hosts.split(",")} else f"{hosts},{host}"


def _codex_options(to: Destination) -> list[str]:
    """No variable gives Codex an address. The name is one that no user's provider has."""
    provider = {
        "name": "backstay",
        "base_url": f"{to.url}/v1",
        "wire_api": "responses",
        "env_key": "OPENAI_API_KEY" if to.forwards(OPENAI) else "BACKSTAY_KEY",
        "env_http_headers.x-backstay-key": "BACKSTAY_KEY",
    }
    settings = {f"model_providers.backstay-run.{key}": it for key, it in provider.items()}
    settings["model_provider"] = "backstay-run"
    return [word for key, it in settings.items() for word in ("-c", f"{key}={json.dumps(it)}")]


def _put_on_path(script: Path, words: Sequence[str], variables: dict[str, str]) -> None:
    script.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    script.chmod(0o700)
    variables["PATH"] = os.pathsep.join((str(script.parent), *os.get_exec_path(variables)))
