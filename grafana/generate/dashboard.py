"""The dashboard as a whole: its variables, and its JSON."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import (
    Dashboard,
    DatasourceVariable,
    QueryVariable,
    Row,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from grafana.generate.panels import SOURCE
from grafana.generate.rows import HEADLINES, ROWS

FILE = Path(__file__).parents[1] / "dashboards/backstay.json"


def render() -> str:
    board = (
        Dashboard("backstay")
        .uid("backstay")
        .description("Health, traffic, fallback and cost in the backstay LLM proxy.")
        .tags(["backstay", "llm"])
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .refresh("10s")
        .time("now-30m", "now")
        .with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(_choice("route", "requests", "none: refused before a route was chosen."))
        .with_variable(_choice("client", "tokens", "Applies to tokens, cost and budgets."))
    )
    for headline in HEADLINES:
        board.with_panel(headline)
    for title, panels in ROWS.items():
        board.with_row(Row(title))
        for panel in panels:
            board.with_panel(panel)

    built = board.build()
    for number, each in enumerate(built.panels or (), start=1):
        each.id_val = number
    return json.dumps(built, cls=JSONEncoder, indent=2) + "\n"


def _choice(label: str, counter: str, about: str) -> QueryVariable:
    return (
        QueryVariable(label)
        .label(label.capitalize())
        .description(about)
        .datasource(SOURCE)
        .query(f"label_values(backstay_{counter}_total, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(model.VariableOption(text="All", value="$__all"))
    )
