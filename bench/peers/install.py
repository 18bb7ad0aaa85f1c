"""Installing each peer in a scratch folder of its own."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.errors import BenchError

LITELLM_VERSION, PORTKEY_VERSION, VLLM_ROUTER_VERSION = "1.108.22", "1.15.2", "0.1.17"

CHECKOUT = Path(__file__).parents[2]
LITELLM_HOME = CHECKOUT / ".cache" / "peers" / f"litellm-{LITELLM_VERSION}"
PORTKEY_HOME = CHECKOUT / ".cache" / "peers" / f"portkey-{PORTKEY_VERSION}"
VLLM_ROUTER_HOME = CHECKOUT / ".cache" / "peers" / f"vllm-router-{VLLM_ROUTER_VERSION}"


def install() -> None:
    if missing := [name for name in ("node", "npm") if not shutil.which(name)]:
        raise BenchError(f"Portkey needs Node.js, and the PATH has no {' or '.join(missing)}")
    _once(PORTKEY_HOME, _portkey)
    _once(LITELLM_HOME, partial(_from_pypi, f"litellm[proxy]=={LITELLM_VERSION}"))
    _once(VLLM_ROUTER_HOME, partial(_from_pypi, f"vllm-router=={VLLM_ROUTER_VERSION}"))


def versions() -> str:
    node = _run("node", "--version").strip().removeprefix("v")
    return (
        f"LiteLLM {LITELLM_VERSION}, Portkey {PORTKEY_VERSION} on Node.js {node}, "
        f"vllm-router {VLLM_ROUTER_VERSION}"
    )


def _once(home: Path, fill: Callable[[Path], None]) -> None:
    """The mark comes last, so that an install that was cut short is done again."""
    mark = home / ".installed"
    if not mark.exists():
        print(f"Installing {home.relative_to(CHECKOUT)}", file=sys.stderr)
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        fill(home)
        mark.touch()


def _from_pypi(requirement: str, home: Path) -> None:
    _run(sys.executable, "-m", "venv", str(home))
    _run(str(home / "bin" / "pip"), "install", requirement)


def _portkey(home: Path) -> None:
    package = {
        "private": True,
        "dependencies": {"@portkey-ai/gateway": PORTKEY_VERSION},
        # With the later versions that its ranges allow, it cannot stream.
        "overrides": {"@hono/node-server": "1.13.8", "@hono/node-ws": "1.2.0"},
    }
    (home / "package.json").write_text(json.dumps(package))
    _run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=home)


def _run(*command: str, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise BenchError(f"`{' '.join(command)}` failed:\n{done.stderr[-2000:]}")
    return done.stdout
