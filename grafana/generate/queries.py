"""PromQL that adds up over replicas.

Counters and histograms are each replica's own, so they are summed before any ratio or quantile.
Pins and budgets come from the shared store, so every replica reports the whole: take the `max`.
"""

ROUTE = 'route=~"$route"'
CLIENT = 'client=~"$client"'


def series(metric: str, *matchers: str) -> str:
    return f"backstay_{metric}{{{', '.join(matchers)}}}" if matchers else f"backstay_{metric}"


def total(metric: str, *matchers: str) -> str:
    """Over the dashboard's whole range."""
    return f"sum(increase({series(metric, *matchers)}[$__range]))"


def rate(metric: str, *matchers: str, by: str) -> str:
    return f"sum by ({by}) (rate({series(metric, *matchers)}[$__rate_interval]))"


def per_minute(metric: str, *matchers: str, by: str) -> str:
    return f"60 * {rate(metric, *matchers, by=by)}"


def quantiles(histogram: str) -> dict[str, str]:
    """The median and the 95th percentile for each target, by legend."""
    buckets = rate(f"{histogram}_seconds_bucket", ROUTE, 'target!="none"', by="le, target")
    return {
        f"{{{{target}}}} p{it}": f"histogram_quantile({it / 100}, {buckets})" for it in (50, 95)
    }


def shared(gauge: str, matcher: str, *, by: str) -> str:
    return f"max by ({by}) ({series(gauge, matcher)})"
