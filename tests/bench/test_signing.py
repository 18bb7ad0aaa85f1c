"""The row for signing. No speed is asserted."""

import pytest

from bench import table
from bench.gateways import BACKSTAY, RELAY
from bench.rounds import Result
from bench.scenarios import signing


@pytest.mark.parametrize(("figure", "verdict"), [(1800, "met"), (1801, "MISSED")])
def test_slack_is_added_to_what_the_ratio_allows(figure, verdict):
    scenario = signing.per_request(400, target=1.5, slack=300)
    row = table.row(Result(scenario, {RELAY: [1000], BACKSTAY: [figure]}))

    assert row.endswith(f" 1.80 | 1.5 + 300 µs {verdict} |")
