"""The kinds of panel that the dashboard is made of."""

from collections.abc import Mapping
from string import ascii_uppercase

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    prometheus,
    stat,
    statetimeline,
    timeseries,
)
from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")

Steps = Mapping[float | None, str]
"""The colour from each value upward. None is the lowest."""

_COLOURS = {
    "ok": "green",
    "failed": "red",
    "interrupted": "orange",
    "primary": "green",
    "rescued": "orange",
    "pinned": "blue",
}
_BY_THRESHOLD = FieldColor().mode(model.FieldColorModeId.THRESHOLDS)


def figure(
    title: str, about: str, query: str, unit: str = "short", steps: Steps | None = None
) -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .with_target(_query(query, title).instant())
        .unit(unit)
        .decimals(0 if unit == "short" else 2)
        .thresholds(_thresholds(steps or {None: "text"}))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(styles.BigValueGraphMode.NONE)
        .span(3)
        .height(4)
    )


def graph(
    title: str, about: str, queries: Mapping[str, str], unit: str = "short", *, stack: bool = False
) -> timeseries.Panel:
    """`queries` are by legend."""
    panel = (
        timeseries.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .unit(unit)
        .min(0)
        .fill_opacity(35 if stack else 8)
        .show_points(styles.VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
        .span(8)
        .height(8)
    )
    for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_query(query, legend).range().ref_id(letter))
    if stack:
        panel.stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL))
    if queries.keys() & {"{{outcome}}", "{{routing}}"}:
        for name, colour in _COLOURS.items():
            fixed = model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})
            panel.override_by_name(name, [fixed])
    return panel


def health(title: str, about: str, legend: str, query: str) -> statetimeline.Panel:
    """For the share of replicas that find something up."""
    words = {"0": model.ValueMappingResult("down"), "1": model.ValueMappingResult("up")}
    return (
        statetimeline.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .with_target(_query(query, legend).range())
        .mappings([model.ValueMap(words)])
        .color_scheme(_BY_THRESHOLD)
        .thresholds(_thresholds({None: "red", 0.01: "orange", 1: "green"}))
        .show_value(styles.VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(False))
        .span(8)
        .height(8)
    )


def shares(title: str, about: str, legend: str, query: str, steps: Steps) -> bargauge.Panel:
    return (
        bargauge.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .with_target(_query(query, legend).instant())
        .unit("percentunit")
        .min(0)
        .max(1)
        .color_scheme(_BY_THRESHOLD)
        .thresholds(_thresholds(steps))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(styles.VizOrientation.HORIZONTAL)
        .span(8)
        .height(8)
    )


def _query(query: str, legend: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(query).legend_format(legend).ref_id("A")


def _thresholds(steps: Steps) -> ThresholdsConfig:
    listed = [model.Threshold(value, colour) for value, colour in steps.items()]
    return ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(listed)
