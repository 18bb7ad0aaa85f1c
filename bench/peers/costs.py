"""CPU, memory and the time to start: the scenarios of `make bench`, with two more columns."""

import math
from dataclasses import dataclass, replace

from bench.gateways import RELAY, RENAMING
from bench.payloads import CHAT
from bench.peers.gateways import litellm, portkey
from bench.peers.results import Row, Verdict
from bench.rounds import Result, compare
from bench.scenarios import Scenario, events, memory, requests, start

_LITELLM = litellm()
PEERS = (_LITELLM, portkey())

_SECONDS_A_ROUND = 150


@dataclass(frozen=True, slots=True)
class Cost:
    title: str
    scenario: Scenario
    leads: tuple[int | None, int | None] = (None, None)
    """The target against each of `PEERS`."""
    rounds: int = 5

    async def measure(self, *, quick: bool) -> Row:
        scenario = replace(self.scenario, title=self.title, gateways=(RELAY, RENAMING, *PEERS))
        return self.row(await compare(scenario, 1 if quick else self.rounds, _SECONDS_A_ROUND))

    def row(self, result: Result) -> Row:
        figures = {gateway.name: result.figure(gateway) for gateway in result.samples}
        verdicts = {
            peer.name: Verdict(result.ratio_of(RENAMING, peer), lead)
            for peer, lead in zip(PEERS, self.leads, strict=True)
        }
        return Row(self.title, self.scenario.unit, figures, verdicts)


def _requests(kilobytes: int, *, turns: int, stream: bool) -> Scenario:
    """None names its session: a peer's would not, and inferring one costs backstay more."""
    usual, fewer = (
        requests.per_request(kilobytes, turns=it, stream=stream, named=False)
        for it in (turns, math.ceil(turns / 6))
    )
    # A sixth as many keeps LiteLLM's round to a few seconds.
    return replace(
        usual, measure=lambda rig: (fewer if rig.kind is _LITELLM else usual).measure(rig)
    )


COSTS = (
    Cost("CPU per 1 KB request, unstreamed", _requests(1, turns=30, stream=False), leads=(30, 4)),
    Cost("CPU per 1 KB request, streamed", _requests(1, turns=30, stream=True), leads=(30, 4)),
    Cost("CPU per 400 KB request", _requests(400, turns=3, stream=True), leads=(10, 10)),
    Cost("CPU per streamed event", events.per_event(CHAT), leads=(1, 1)),
    Cost("RSS, idle", memory.idle(), rounds=1),
    Cost(
        "RSS, 1,000 open streams",
        replace(memory.at_streams(1000), warm_up=False),
        leads=(1, 1),
        rounds=1,
    ),
    Cost("Start to ready", start.to_ready(), rounds=3),
)
