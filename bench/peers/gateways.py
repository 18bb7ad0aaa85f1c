"""How each peer is configured. docs/testing.md gives the reasons."""

import json
from pathlib import Path

from bench.gateways import NEW_MODEL, Gateway
from bench.payloads import MODEL
from bench.peers.install import LITELLM_HOME, PORTKEY_HOME, VLLM_ROUTER_HOME
from bench.process import free_port

_LITELLM_KEY = "sk-dummy-key-for-a-benchmark-on-loopback"
_BUNDLED = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)
_LITELLM_ENV = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
    "LITELLM_MASTER_KEY": _LITELLM_KEY,
    "AIOHTTP_CONNECTOR_LIMIT": "2000",
    "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": "2000",
    # It would otherwise spend its start on downloads that cannot succeed.
    **{f"LITELLM_LOCAL_{name}": "True" for name in _BUNDLED},
    "LITELLM_TELEMETRY_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def litellm(fallback: str | None = None, patience: float | None = None) -> Gateway:
    """With no `fallback`, the primary's URL serves for both."""

    def deployment(name: str, url: str, **extra: object) -> dict[str, object]:
        params = {"model": f"openai/{NEW_MODEL}", "api_base": f"{url}/v1", "api_key": "dummy"}
        return {"model_name": name, "litellm_params": params | extra}

    def command(port: int, primary: str, folder: Path) -> list[str]:
        limit = {"stream_timeout": patience} if patience else {}
        config = {
            "model_list": [
                deployment(MODEL, primary, **limit),
                deployment("spare", fallback or primary),
            ],
            "router_settings": {
                "fallbacks": [{MODEL: ["spare"]}],
                "num_retries": 0,
                "allowed_fails": 4,
                "cooldown_time": 15,
            },
        }
        file = folder / "litellm.yaml"
        file.write_text(json.dumps(config))
        program = [str(LITELLM_HOME / "bin" / name) for name in ("python", "litellm")]
        where = ["--host", "127.0.0.1", "--port", str(port)]
        return [*program, "--config", str(file), *where, "--num_workers", "1"]

    def headers(_primary: str) -> dict[str, str]:
        return {"authorization": f"Bearer {_LITELLM_KEY}"}

    return Gateway(
        "LiteLLM", command, model=NEW_MODEL, env=_LITELLM_ENV, headers=headers, rewrites=True
    )


def portkey(fallback: str | None = None, patience: float | None = None) -> Gateway:
    """It has no config file: each request brings the config in a header."""

    def target(url: str, **extra: object) -> dict[str, object]:
        where = {"provider": "openai", "custom_host": f"{url}/v1", "api_key": "dummy"}
        return {**where, "override_params": {"model": NEW_MODEL}, **extra}

    def command(port: int, _primary: str, _folder: Path) -> list[str]:
        server = PORTKEY_HOME / "node_modules/@portkey-ai/gateway/build/start-server.js"
        return ["node", str(server), f"--port={port}", "--headless"]

    def headers(primary: str) -> dict[str, str]:
        limit = {"request_timeout": round(patience * 1000)} if patience else {}
        targets = [target(primary, **limit), target(fallback or primary)]
        config = {"strategy": {"mode": "fallback"}, "targets": targets}
        return {"x-portkey-config": json.dumps(config)}

    env = {"NODE_ENV": "production"}
    return Gateway("Portkey", command, model=NEW_MODEL, env=env, headers=headers, rewrites=True)


def vllm_router(fallback: str | None = None, patience: float | None = None) -> Gateway:
    """It has no order of targets, so the two take turns, and it keeps the client's model."""

    def command(port: int, primary: str, _folder: Path) -> list[str]:
        return [
            str(VLLM_ROUTER_HOME / "bin" / "vllm-router"),
            *("--host", "127.0.0.1", "--port", str(port)),
            *("--prometheus-host", "127.0.0.1", "--prometheus-port", str(free_port())),
            *("--policy", "round_robin", "--log-level", "error"),
            *("--worker-urls", primary, *([fallback] if fallback else [])),
            *(("--request-timeout-secs", str(round(patience))) if patience else ()),
        ]

    return Gateway("vllm-router", command, env={"TOKIO_WORKER_THREADS": "1"})
