import pytest

from proxy.config import parse_config
from proxy.core.turn import Outcome, Turn
from proxy.telemetry.events import Bus, RequestFinished
from proxy.telemetry.metrics import Metrics
from proxy.telemetry.traffic import Traffic

CONFIG = {
    "providers": {"ollama": {}},
    "routes": [{"name": "main", "model": "*", "targets": [{"provider": "ollama"}]}],
}


def after(*first_tokens):
    metrics = Metrics(parse_config(CONFIG))
    metrics.subscribe(bus := Bus())
    traffic = Traffic(metrics)
    for seconds in first_tokens:
        turn = Turn("id", "messages", 0, route="main", target="ollama", outcome=Outcome.OK)
        turn.time_to_first_token = seconds
        bus.emit(RequestFinished(turn))
    return traffic


def test_a_request_leaves_the_window_after_thirty_steps():
    traffic, counted = after(1), []
    for _ in range(30):
        traffic.step()
        counted.append(traffic.window().route("main").requests)
    assert counted == [1] * 29 + [0]


@pytest.mark.parametrize(
    ("first_tokens", "quantiles"),
    [([], (None, None)), ([1.5] * 8 + [5] * 2, (1.625, 7)), ([1000], (600, 600))],
)
def test_times_to_first_token_are_estimated_from_the_buckets(first_tokens, quantiles):
    target = after(*first_tokens).window().target("main", "ollama")
    assert (target.first_token_p50, target.first_token_p95) == quantiles
