"""What the dashboard shows, row by row."""

from collections.abc import Sequence

from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models.dashboard import Panel

from grafana.generate.panels import figure, graph, health, shares
from grafana.generate.queries import (
    CLIENT,
    ROUTE,
    per_minute,
    quantiles,
    rate,
    series,
    shared,
    total,
)

_FAILED = 'result!~"ok|cancelled"'
_PINNED = shared("pinned_sessions", ROUTE, by="route")
_PENDING = f"sum({series('approvals_pending')})"
_TARGET_UP = series("target_up", ROUTE)

HEADLINES = [
    figure("Requests", "Requests that ended in this range.", total("requests_total", ROUTE)),
    figure(
        "Answered",
        "Whole answers, of the requests that were neither cancelled nor refused.",
        total("requests_total", ROUTE, 'outcome="ok"')
        + " / "
        + total("requests_total", ROUTE, 'outcome=~"ok|failed|interrupted"'),
        "percentunit",
        {None: "red", 0.95: "orange", 0.99: "green"},
    ),
    figure(
        "Targets down",
        "Targets whose breaker is open on any replica.",
        f"sum(1 - min by (route, target) ({_TARGET_UP}))",
        steps={None: "green", 1: "red"},
    ),
    figure("Rescues", "Requests answered after a failure.", total("rescues_total", ROUTE)),
    figure("Pinned now", "Sessions that go straight to a fallback.", f"sum({_PINNED})"),
    figure(
        "Waiting",
        "Tool calls held for approval, on all routes.",
        _PENDING,
        steps={None: "text", 1: "orange"},
    ),
    figure("Tokens", "Of all kinds, in this range.", total("tokens_total", ROUTE, CLIENT)),
    figure(
        "Cost",
        "In this range, where prices are known.",
        total("cost_usd_total", ROUTE, CLIENT),
        "currencyUSD",
    ),
]

ROWS: dict[str, Sequence[Builder[Panel]]] = {
    "Health": [
        health(
            "Targets",
            "Red while every replica's breaker is open, and orange while some are.",
            "{{route}}: {{target}}",
            f"avg by (route, target) ({_TARGET_UP})",
        ),
        graph(
            "Failure rate by target",
            "The share of attempts that failed, whether or not the client noticed.",
            {
                "{{route}}: {{target}}": rate("attempts_total", ROUTE, _FAILED, by="route, target")
                + " / "
                + rate("attempts_total", ROUTE, 'result!="cancelled"', by="route, target")
            },
            "percentunit",
        ),
        graph(
            "Failed attempts by kind",
            "A minute.",
            {
                "{{target}}: {{result}}": per_minute(
                    "attempts_total", ROUTE, _FAILED, by="target, result"
                )
                + " > 0"
            },
            stack=True,
        ),
    ],
    "Traffic": [
        graph(
            "Requests by outcome",
            "What clients got.",
            {"{{outcome}}": rate("requests_total", ROUTE, by="outcome")},
            "reqps",
            stack=True,
        ),
        graph(
            "Requests by routing",
            "Why each went to the target that answered.",
            {"{{routing}}": rate("requests_total", ROUTE, 'routing!="none"', by="routing")},
            "reqps",
            stack=True,
        ),
        graph(
            "Cancels by cause",
            "A minute.",
            {"{{cause}}": per_minute("cancellations_total", ROUTE, by="cause")},
            stack=True,
        ),
    ],
    "Fallback": [
        graph(
            "Rescues",
            "A minute, from the target that failed to the one that answered.",
            {
                "{{from_target}} to {{to_target}}": per_minute(
                    "rescues_total", ROUTE, by="from_target, to_target"
                )
                + " > 0"
            },
        ),
        graph("New pins", "A minute.", {"{{route}}": per_minute("pins_total", ROUTE, by="route")}),
        graph(
            "Pinned sessions", "Sessions that go straight to a fallback.", {"{{route}}": _PINNED}
        ),
    ],
    "Latency": [
        graph(
            "Time to first token",
            "From a streamed request's arrival, failed attempts included.",
            quantiles("time_to_first_token"),
            "s",
        ).span(12),
        graph(
            "Request duration", "From arrival to the last byte.", quantiles("request_duration"), "s"
        ).span(12),
    ],
    "Tokens": [
        graph(
            f"Tokens by {label}",
            "A minute.",
            {f"{{{{{label}}}}}": per_minute("tokens_total", ROUTE, CLIENT, by=label)},
            stack=True,
        )
        for label in ("kind", "target", "client")
    ],
    "Cost": [
        *(
            graph(
                f"Cost by {label}",
                "Dollars an hour, where prices are known.",
                {f"{{{{{label}}}}}": f"3600 * {rate('cost_usd_total', ROUTE, CLIENT, by=label)}"},
                "currencyUSD",
                stack=True,
            )
            for label in ("client", "target")
        ),
        shares(
            "Budgets",
            "The share that each client has spent in its current period, on all routes.",
            "{{client}}",
            shared("budget_spent_usd", CLIENT, by="client")
            + " / "
            + shared("budget_usd", CLIENT, by="client"),
            {None: "green", 0.9: "orange", 1: "red"},
        ),
    ],
    "Approvals and hooks, on all routes": [
        graph("Waiting for approval", "Tool calls held for a person.", {"waiting": _PENDING}),
        graph(
            "Decisions",
            "A minute.",
            {"{{decision}}": per_minute("approvals_total", by="decision") + " > 0"},
            stack=True,
        ),
        graph(
            "Dropped hook events",
            "A minute: events that a hook was too slow for, or that could not be delivered.",
            {"{{hook}}": per_minute("hook_events_dropped_total", by="hook")},
        ),
    ],
    "Replicas": [
        graph(
            "In flight",
            "Requests being served, on all routes.",
            {"{{instance}}": f"sum by (instance) ({series('requests_in_flight')})"},
            stack=True,
        ).span(12),
        health(
            "Store",
            "Red while a replica cannot write its state.",
            "{{instance}}",
            f"min by (instance) ({series('store_up')})",
        ).span(12),
        graph(
            "Dropped history records",
            "A minute: requests and audit entries that could not be written.",
            {"{{instance}}": per_minute("history_dropped_total", by="instance")},
        ).span(12),
        health(
            "History",
            "Red while a replica cannot write its history.",
            "{{instance}}",
            f"min by (instance) ({series('history_up')})",
        ).span(12),
        health(
            "Agreement",
            "Red while replicas differ in their version or their config.",
            "{{what}}",
            f"1 - max by (what) ({series('replicas_differ')})",
        ).span(12),
        health(
            "Enabled providers",
            "Red while an operator has one disabled.",
            "{{provider}}",
            f"1 - max by (provider) ({series('provider_disabled')})",
        ).span(12),
    ],
}
