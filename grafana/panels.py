"""The two kinds of panel, in one style: an outcome has the same colour wherever it is shown."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models.dashboard import (
    DataSourceRef,
    DynamicConfigValue,
    FieldColorModeId,
    Threshold,
    ThresholdsMode,
)

SOURCE = DataSourceRef("prometheus", "${datasource}")
COLOURS = {
    "green": "Succeeded|recovered.*|.*: (true|succeeded)",
    "blue": "Running|retry.*|.*: false",
    "yellow": "Pending|warning|.*: waiting",
    "red": "Failed|give-up.*|error|.*: error",
    "purple": "Error",
}


def tile(title: str, about: str, query: str, unit: str = "short", /, base: str = "text", **above: float) -> stat.Panel:
    """One number. It has the colour `base`, or one of the others from that value up."""
    steps = [Threshold(None, base), *(Threshold(value, colour) for colour, value in above.items())]
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.THRESHOLDS))
        .color_mode(style.BigValueColorMode.VALUE)
        .graph_mode(style.BigValueGraphMode.NONE)
        .unit(unit)
        .no_value("none")
        .span(3)
        .height(4)
    )


def lines(title: str, about: str, queries: dict[str, str], unit: str = "short", width: int = 8) -> timeseries.Panel:
    """`queries` are by their legends."""
    legend = common.VizLegendOptions().show_legend(True).placement(style.LegendPlacement.BOTTOM)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .legend(legend.display_mode(style.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING))
        .show_points(style.VisibilityMode.AUTO)
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
        .fill_opacity(10)
        .unit(unit)
        .min(0)
        .span(width)
        .height(8)
    )
    for letter, (name, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(letter).expr(query).legend_format(name).range())
    for colour, names in COLOURS.items() if any("{{" in name for name in queries) else ():
        panel.override_by_regexp(
            f"/^({names})$/", [DynamicConfigValue("color", {"mode": "shades", "fixedColor": colour})]
        )
    return panel


def bars(title: str, about: str, queries: dict[str, str], width: int = 8) -> timeseries.Panel:
    """For counts over `$__interval`, so that the bars add up to the total. What never happened has no legend entry."""
    return (
        lines(title, about, {name: f"{query} > 0" for name, query in queries.items()}, width=width)
        .draw_style(style.GraphDrawStyle.BARS)
        .stacking(common.StackingConfig().mode(style.StackingMode.NORMAL))
        .show_points(style.VisibilityMode.NEVER)
        .fill_opacity(80)
        .decimals(0)
        .no_value("none")
        .interval("2m")
        .max_data_points(60)
    )
