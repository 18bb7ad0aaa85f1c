"""The time from a client's hanging up to the provider's seeing its connection close."""

import asyncio
import time
from collections.abc import Callable, Sequence

from bench import payloads
from bench.errors import BenchError
from bench.payloads import CHAT
from bench.rig import Rig
from bench.scenarios.base import Scenario
from proxy.simulator import Raw, Seen, Silence, Step

_PAIRS = 20
_PATIENCE = 5.0


def upstream_close(name: str, summarise: Callable[[Sequence[float]], float]) -> Scenario:
    """Half of the clients leave before the provider's headers, and half in mid-stream."""

    async def measure(rig: Rig) -> float:
        return summarise([await _hang_up(rig, mid_stream=it) for it in (False, True) * _PAIRS])

    title = f"Hang-up to upstream close, {name}"
    return Scenario(title, "ms", measure, summarise=summarise, relative=False)


async def _hang_up(rig: Rig, *, mid_stream: bool) -> float:
    arrived: asyncio.Future[Seen] = asyncio.Future()

    def cue(seen: Seen) -> Step:
        arrived.set_result(seen)
        return Raw(payloads.streamed_answer(CHAT, 5)[:2], then="hang") if mid_stream else Silence()

    rig.provider.script(cue)
    sending = asyncio.create_task(rig.send(payloads.request(CHAT, "impatient")))
    seen = await arrived
    hang_up = (await sending).close if mid_stream else sending.cancel

    left_at = time.monotonic()
    hang_up()
    try:
        await rig.provider.until(lambda: seen.abandoned, _PATIENCE)
    except TimeoutError:
        raise BenchError(f"{rig.name} kept an upstream open for over {_PATIENCE:g} s") from None
    return (time.monotonic() - left_at) * 1000
