"""The Usage page shows who used the GPUs, month by month, and what that cost."""

from datetime import datetime
from urllib.parse import urlencode

from dash import html

from wattline.analysis.units import PAGE_ENERGY_UNIT, format_value
from wattline.components.chart.figure import as_text
from wattline.components.chart.palette import INK, MUTED, line_color
from wattline.components.chart.view import Query
from wattline.components.plot import plot
from wattline.components.widgets import Node, attrs, badge, head, hint, menu, notice, table
from wattline.live.jobs.usage import ESTIMATE_NOTE, GROUPINGS, Usage, label
from wattline.server.routes import site_usage
from wattline.server.site import current_site

MIN_CHART_MONTHS, CHART_MONTHS = 5, 12
GREYS = {"unused": "light-dark(#cdd4df, #3b465c)", "unknown": "light-dark(#94a0b4, #66738a)"}
BAR = {"type": "bar", "hoverinfo": "text", "textposition": "outside", "textfont": {"color": INK}}


def layout(text: str) -> Node:
    query = Query(text)
    usage = site_usage(query.text("by") if query.text("by") in GROUPINGS else "user")
    if not usage.months:
        why: Node = ["Start the server on the GPU host with ", html.Code("wattline --live"), "."]
        if host := current_site().host:
            why = host.status().problem or "The first readings are on their way. Reload the page."
        return notice("No usage is recorded yet", html.P(why))
    month = query.text("month") if query.text("month") in usage.months else None
    colors = _colors(usage)
    chart = [html.H2("GPU-hours by month"), _chart(usage, month, colors)]
    cards = [html.Div(it, className="card stack") for it in (chart, _table(usage, month, colors))]
    return html.Div([_head(usage, month), *cards], className="usage", **attrs(data_title="Usage"))


def _address(by: str, month: str | None, path: str = "usage") -> str:
    query = urlencode({"by": by} | ({"month": month} if month else {}))
    return current_site().url(f"{path}?{query}")


def _month_name(month: str | None) -> str:
    return f"{datetime.strptime(month, '%Y-%m'):%b %Y}" if month else "All months"


def _head(usage: Usage, month: str | None) -> Node:
    groupings = []
    for by, text in zip(GROUPINGS, ("By user", "By GPU"), strict=True):
        current = attrs(aria_current="true" if by == usage.by else None)
        groupings.append(html.A(text, href=_address(by, month), className="choice", **current))
    months = [
        html.A(_month_name(each), href=_address(usage.by, each), className="button")
        for each in [None, *reversed(usage.months)]
    ]
    actions = [
        html.Div(groupings, className="switch"),
        menu(_month_name(month), months, "right"),
        html.A("Download CSV", href=_address(usage.by, month, "api/usage.csv"), className="button"),
    ]
    simulated = badge("Simulated", "caution") if usage.simulated else None
    return head([html.H1("Usage"), simulated], actions)


def _colors(usage: Usage) -> dict[str, str]:
    """Gives the first users or GPUs a colour each, which is the same in every month."""
    names = usage.rows().query("holder == 'job'")["name"]
    order = (3, 1, 2, 4, 5, 6, 7, 9)  # leaves out the palette's ink and grey
    return {name: line_color(n) for name, n in zip(names, order, strict=False)}


def _color(name: str, holder: str, colors: dict[str, str]) -> str:
    return GREYS.get(holder) or colors.get(name, MUTED)


def _chart(usage: Usage, chosen: str | None, colors: dict[str, str]) -> Node:
    """Returns a stacked bar for each month, which is also the link to that month."""
    months = usage.months[-CHART_MONTHS:]
    if chosen and chosen not in months:
        months = usage.months[usage.months.index(chosen) :][:CHART_MONTHS]
    table = usage.by_month()
    table["order"] = table["name"].map({name: number for number, name in enumerate(colors)})
    table = table[table["month"].isin(months)].sort_values(["holder", "order"])
    hours = table.groupby("month")["gpu_hours"].sum()
    traces = []
    for month in months:
        rows = table.loc[table["month"] == month, ["name", "holder", "gpu_hours"]].to_numpy()
        total = f"{hours[month]:,.0f}" if hours[month] >= 10 else f"{hours[month]:.2g}"
        bar = {
            "x": [_month_name(month)] * len(rows),
            "y": rows[:, 2].tolist(),
            "text": [""] * (len(rows) - 1) + [f"<b>{total}</b>"],
            "hovertext": [
                f"{as_text(label(name, holder))}: {format_value(gpu_hours)} GPU-hours"
                for name, holder, gpu_hours in rows
            ],
            "customdata": [_address(usage.by, None if month == chosen else month)] * len(rows),
            "marker": {"color": [_color(name, holder, colors) for name, holder, _ in rows]},
            "opacity": 1 if chosen in (None, month) else 0.35,
        }
        traces.append(BAR | bar)
    # One month alone must not be a bar as wide as the page.
    x_axis = {"showgrid": False, "range": [-0.5, max(len(months), MIN_CHART_MONTHS) - 0.5]}
    y_axis = {"visible": False}
    return plot("GPU-hours by month", traces, x_axis, y_axis, barmode="stack", showlegend=False)


def _table(usage: Usage, month: str | None, colors: dict[str, str]) -> list[Node]:
    rows, priced = usage.rows(month), usage.tariff.price_per_kwh is not None
    text = usage.as_text(month, in_kwh=PAGE_ENERGY_UNIT.get() != "J")
    header, *lines, total = (line if priced else line[:-1] for line in text)
    fills = [_color(name, holder, colors) for name, holder in rows[["name", "holder"]].to_numpy()]
    body: list[list[Node]] = [
        [[html.Span(className="swatch", style={"background": fill}), first], *figures]
        for fill, (first, *figures) in zip(fills, lines, strict=True)
    ]
    notes = [
        "Only the time in which Wattline sampled is counted.",
        ESTIMATE_NOTE if rows["estimated_kwh"].any() else "",
        "" if priced else "To see the cost, give the price of a kWh in the Cost tab of any run.",
    ]
    figures = table("Usage", header, [*body, list(map(html.B, total))])
    return [html.H2(_month_name(month)), figures, hint(" ".join(filter(None, notes)))]
