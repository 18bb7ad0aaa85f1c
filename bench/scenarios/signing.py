"""CPU for signing a request to AWS, beside the hash that any signature needs."""

import os
import time
from collections.abc import Callable
from hashlib import sha256
from unittest.mock import patch

from bench import aws, payloads
from bench.errors import BenchError
from bench.rig import Rig
from bench.scenarios.base import Scenario
from proxy.config import Provider
from proxy.transport.auth.aws import Source

_TIMES = 200


def per_request(kilobytes: int, *, target: float, slack: float) -> Scenario:
    """In this process, since a whole request's cost would drown it."""
    body = payloads.prose(kilobytes * 1000).encode()

    async def hashing(_rig: Rig) -> float:
        return _cpu_of(lambda: sha256(body).hexdigest())

    async def signing(rig: Rig) -> float:
        url = f"{rig.provider.url}/model/us.anthropic.claude-sonnet-4-5-20250929-v1:0/invoke"
        settings = {"preset": "bedrock", "region": "us-east-1", "base_url": rig.provider.url}
        with patch.dict(os.environ, aws.ENVIRONMENT, clear=True):
            sign = (await Source(Provider.model_validate(settings)).fetch(afresh=False)).sign
        if not (sign and "Signature=" in sign("POST", url, body)["authorization"]):
            raise BenchError("backstay did not sign the request")
        return _cpu_of(lambda: sign("POST", url, body))

    title = f"CPU for signing {kilobytes} KB for AWS (*)"
    return Scenario(title, "µs", signing, target, slack=slack, baseline=hashing)


def _cpu_of(work: Callable[[], object]) -> float:
    began = time.thread_time()
    for _ in range(_TIMES):
        work()
    return (time.thread_time() - began) / _TIMES * 1e6
