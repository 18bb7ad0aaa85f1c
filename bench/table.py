"""The results as Markdown tables, a row at a time."""

import math
from collections.abc import Sequence

from bench.rounds import Result
from bench.scenarios import SCENARIOS

_TITLE_WIDTH = max(len(scenario.title) for scenario in SCENARIOS)
_CELL_WIDTH = max(len(gateway.name) for scenario in SCENARIOS for gateway in scenario.gateways)


def head(names: Sequence[str]) -> str:
    columns = (*names, "ratio", "target")
    rule = _line("-" * _TITLE_WIDTH, *["-" * (_CELL_WIDTH - 1) + ":"] * len(columns))
    return f"{_line('', *columns)}\n{rule}"


def row(result: Result) -> str:
    scenario = result.scenario
    figures = (f"{number(result.figure(each))} {scenario.unit}" for each in scenario.gateways)
    ratio = f"{result.ratio:.2f}" if scenario.relative else ""
    verdict = ""
    if scenario.target is not None:
        slack = f" + {scenario.slack:g} {scenario.unit}" if scenario.slack else ""
        verdict = f"{scenario.target:g}{slack} {'MISSED' if result.missed else 'met'}"
    return _line(scenario.title, *figures, ratio, verdict)


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms" if seconds < math.inf else "never"


def _line(title: str, *cells: str) -> str:
    padded = (title.ljust(_TITLE_WIDTH), *(cell.rjust(_CELL_WIDTH) for cell in cells))
    return f"| {' | '.join(padded)} |"
