"""CPU, memory and the time to start: the scenarios of `make bench`, with a column for each peer."""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest

from bench.gateways import RELAY, RENAMING
from bench.payloads import CHAT
from bench.peers.gateways import litellm, portkey, vllm_router
from bench.peers.results import Row, Verdict
from bench.rounds import Result, compare
from bench.scenarios import Scenario, events, memory, requests, start

_LITELLM = litellm()
PEERS = (_LITELLM, portkey(), vllm_router())

_SECONDS_A_ROUND = 150


@dataclass(frozen=True, slots=True)
class Cost:
    title: str
    scenario: Scenario
    leads: tuple[int, ...] = ()
    """The targets against the first of `PEERS`. There is none against the compiled one."""
    rounds: int = 3

    async def measure(self, *, quick: bool) -> Row:
        gateways = (RELAY, RENAMING, *PEERS)
        scenario = replace(self.scenario, title=self.title, gateways=gateways, at_once=False)
        return self.row(await compare(scenario, 1 if quick else self.rounds, _SECONDS_A_ROUND))

    def row(self, result: Result) -> Row:
        figures = {gateway.name: result.figure(gateway) for gateway in result.samples}
        verdicts = {
            peer.name: Verdict(result.ratio_of(RENAMING, peer), lead)
            for peer, lead in zip_longest(PEERS, self.leads)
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
