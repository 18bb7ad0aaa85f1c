import json

from grafana.generate.dashboard import FILE, render
from tests.support.programs import promtool

# What each of two replicas reports, a minute at a time.
SERIES = {
    'requests_total{route="r", outcome="ok"}': ("0+3x10", "0+6x10"),
    'requests_total{route="r", outcome="failed"}': ("0+3x10", "0x10"),
    'target_up{route="r", target="a"}': ("0x10", "0x10"),
    'pinned_sessions{route="r"}': ("7x10", "7x10"),
    "approvals_pending{}": ("1x10", "2x10"),
    'cost_usd_total{route="r", client="c"}': ("0+1x10", "0+2x10"),
    'budget_usd{client="c"}': ("100x10", "100x10"),
    'budget_spent_usd{client="c"}': ("25x10", "25x10"),
}
FIGURES = {
    "Requests": 48,
    "Answered": 0.75,
    "Targets down": 1,
    "Pinned now": 7,
    "Waiting": 3,
    "Cost": 12,
    "Budgets": 0.25,
}


def test_the_committed_json_is_what_the_generator_writes():
    assert FILE.read_text(encoding="utf-8") == render(), "run `make dashboard`"


def test_replicas_own_figures_are_summed_and_their_shared_ones_count_once(tmp_path):
    panels = json.loads(render())["panels"]
    queries = {each["title"]: each["targets"][0]["expr"] for each in panels if "targets" in each}
    inputs = [
        {"series": "backstay_" + name.replace("{", f'{{instance="{replica}", '), "values": values}
        for name, both in SERIES.items()
        for replica, values in enumerate(both)
    ]
    checks = [
        {
            "expr": f"sum({filled(queries[title])})",
            "eval_time": "10m",
            "exp_samples": [{"value": it}],
        }
        for title, it in FIGURES.items()
    ]
    cases = tmp_path / "cases.yml"
    cases.write_text(
        json.dumps(
            {"tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}]}
        )
    )
    assert "SUCCESS" in promtool("test", "rules", cases)


def filled(query):
    return query.replace("$route", ".*").replace("$client", ".*").replace("$__range", "4m")
