"""The parts that both dashboards are made of."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models

SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")
_COLOURS = {
    **dict.fromkeys(["Succeeded", "useful"], "blue"),
    **dict.fromkeys(["Pruned", "pruned", "Stopping", "Stopped"], "yellow"),
    **dict.fromkeys(["Failed", "lost"], "red"),
    **dict.fromkeys(["Paused", "startup"], "#999999"),
    "Running": "green",
    "Pending": "purple",
}


def board(uid: str, title: str, other: tuple[str, str]) -> dashboard.Dashboard:
    """`other` is the uid and the title of the dashboard that it links to."""
    link = dashboard.DashboardLink(other[1]).type(models.DashboardLinkType.LINK)
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["nasop"])
        .refresh("30s")
        .time("now-6h", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(link.url(f"/d/{other[0]}").keep_time(True))
        .with_variable(source)
    )


def variable(name: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def row(title: str) -> dashboard.Row:
    return dashboard.Row(title)


def figure(title: str, expression: str, unit: str = "none", legend: str = "") -> stat.Panel:
    """One number, or with a `legend` the names and numbers of several."""
    query = prometheus.Dataquery().ref_id("A").expr(expression).legend_format(legend).instant()
    mode = kinds.BigValueTextMode.VALUE_AND_NAME if legend else kinds.BigValueTextMode.VALUE
    return (
        stat.Panel()
        .title(title)
        .datasource(SOURCE)
        .with_target(query)
        .unit(unit)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(kinds.BigValueColorMode.NONE)
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .text_mode(mode)
        .span(4)
        .height(4)
    )


def word(title: str, expression: str, legend: str) -> stat.Panel:
    return figure(title, expression, legend=legend).text_mode(kinds.BigValueTextMode.NAME)


def graph(title: str, about: str, queries: dict[str, str], unit: str = "none") -> timeseries.Panel:
    """`queries` are by their legends."""
    legend = common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .unit(unit)
        .legend(legend.display_mode(kinds.LegendDisplayMode.LIST))
        .tooltip(
            common.VizTooltipOptions()
            .mode(kinds.TooltipDisplayMode.MULTI)
            .sort(kinds.SortOrder.DESCENDING)
        )
        .span(8)
        .height(8)
    )
    for name, (text, expression) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(name).expr(expression).legend_format(text)
        panel.with_target(query.range())
    return panel


def stack(
    title: str, about: str, queries: dict[str, str], unit: str = "none", names: tuple[str, ...] = ()
) -> timeseries.Panel:
    """The series with these `names` keep their colours."""
    panel = graph(title, about, queries, unit).fill_opacity(60).min(0)
    for name in names:
        colour = {"mode": "fixed", "fixedColor": _COLOURS[name]}
        panel.override_by_name(name, [models.DynamicConfigValue(id_val="color", value=colour)])
    return panel.stacking(common.StackingConfig().mode(kinds.StackingMode.NORMAL))
