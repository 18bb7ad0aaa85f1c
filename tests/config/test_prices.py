"""Listed prices, which are looked up once a minute."""

from datetime import UTC, datetime

from genai_prices.data_snapshot import get_snapshot

from proxy.config.prices import VENDORS, listed_tariff
from proxy.core.usage import Bill, Line, Usage


def test_every_listed_price_changes_on_the_minute():
    providers = [get_snapshot().find_provider(None, it, None) for it in VENDORS.values()]
    times = [
        getattr(price.constraint, name)
        for model in (model for it in providers for model in it.models)
        for prices in (model.prices, model.price_variants)
        for price in (prices if isinstance(prices, list) else ())
        for name in ("start_time", "end_time")
        if hasattr(price.constraint, name)
    ]
    assert {(it.second, it.microsecond) for it in times} == {(0, 0)}


def test_an_off_peak_price_begins_at_its_second():
    tariff, bill = listed_tariff("deepseek", "deepseek-chat"), Bill([Line(Usage(1_000_000))])
    change = datetime(2025, 6, 1, 16, 30, tzinfo=UTC).timestamp()
    assert [tariff(bill, change + it) for it in (-59, -0.001, 0, 59)] == [0.27, 0.27, 0.135, 0.135]
