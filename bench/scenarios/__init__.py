"""Everything that is measured, in the order of the table."""

from statistics import median

from bench.payloads import CHAT, MESSAGES, RESPONSES
from bench.scenarios import (
    approvals,
    clients,
    events,
    hangups,
    memory,
    requests,
    signing,
    start,
    translation,
)
from bench.scenarios.base import Scenario

__all__ = ["SCENARIOS", "Scenario"]

_PAIRS = ((MESSAGES, CHAT), (RESPONSES, MESSAGES), (CHAT, RESPONSES))
"""A client and a provider, so that each format is once on each side."""

SCENARIOS = (
    *(
        requests.per_request(1, turns=30, stream=stream, named=named, target=1.7)
        for stream in (False, True)
        for named in (True, False)
    ),
    *(requests.renamed(400, turns=3, named=named, target=1.5) for named in (True, False)),
    requests.of_code(400, turns=3, target=1.5),
    *(events.per_event(api, target=1.2) for api in (CHAT, RESPONSES, MESSAGES)),
    *(translation.per_history(*pair, target=4) for pair in _PAIRS),
    signing.per_request(400, target=1.5, slack=300),
    memory.idle(),
    memory.at_streams(1000, target=1.7),
    start.to_ready(target=3),
    hangups.upstream_close("median", median),
    hangups.upstream_close("worst", max),
    requests.of_agents(400, turns=6),
    requests.on_redis(),
    *(translation.per_event(*pair, target=2) for pair in _PAIRS),
    requests.with_two_workers(),
    *(requests.with_history(named=named, target=1.1) for named in (True, False)),
    clients.many(10_000, beside=10, target=1.05),
    requests.with_loop_guard(400, target=1.05),
    *(approvals.per_text_event(api, target=1.1) for api in (CHAT, RESPONSES, MESSAGES)),
    approvals.decision("median", median, target=50),
    approvals.decision("worst", max),
    *(approvals.judging(shape, target=100) for shape in approvals.COMMANDS),
)
