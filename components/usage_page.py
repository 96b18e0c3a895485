"""The Usage page shows who used the GPUs, month by month, and what that cost."""

from datetime import datetime
from urllib.parse import urlencode

from dash import html

from wattline.analysis.units import PAGE_ENERGY_UNIT, format_value, format_watt_hours
from wattline.components.chart.palette import DARK, LIGHT
from wattline.components.chart.view import Query
from wattline.components.widgets import Node, attrs, badge, hint, menu, notice, table
from wattline.live.jobs.usage import ESTIMATE_NOTE, GROUPINGS, HEADINGS, J_PER_KWH, Usage, label
from wattline.server.jobs_api import site_usage
from wattline.server.site import current_site

CHART_MONTHS = 12


def layout(text: str) -> Node:
    query = Query(text)
    usage = site_usage(query.text("by") if query.text("by") in GROUPINGS else "user")
    if not usage.months:
        start: Node = ["Start the server on the GPU host with ", html.Code("wattline --live"), "."]
        waiting = "The first readings are on their way. Reload the page in a few seconds."
        return notice("No usage is recorded yet", html.P(waiting if current_site().host else start))
    month = query.text("month") if query.text("month") in usage.months else None
    colors = _colors(usage)
    return html.Div(
        [
            _head(usage, month),
            html.Div(
                [html.H2("GPU-hours by month"), _chart(usage, month, colors)], className="card"
            ),
            html.Div(_table(usage, month, colors), className="card stack"),
        ],
        className="usage",
        **attrs(data_title="Usage"),
    )


def _address(by: str, month: str | None, path: str = "usage") -> str:
    return current_site().url(
        f"{path}?{urlencode({'by': by} | ({'month': month} if month else {}))}"
    )


def _month_name(month: str | None) -> str:
    return f"{datetime.strptime(month, '%Y-%m'):%b %Y}" if month else "All months"


def _head(usage: Usage, month: str | None) -> Node:
    groupings = [
        html.A(
            text,
            href=_address(by, month),
            className="choice",
            **attrs(aria_current="true" if by == usage.by else None),
        )
        for by, text in zip(GROUPINGS, ("By user", "By GPU"), strict=True)
    ]
    months = [
        html.A(_month_name(each), href=_address(usage.by, each), className="button")
        for each in [None, *reversed(usage.months)]
    ]
    actions = [
        html.Div(groupings, className="switch"),
        menu(_month_name(month), months, "right"),
        html.A("Download CSV", href=_address(usage.by, month, "api/usage.csv"), className="button"),
    ]
    heading = [html.H1("Usage"), badge("Simulated", "caution") if usage.simulated else None]
    return html.Div(
        [html.Div(heading, className="heading"), html.Div(actions, className="actions")],
        className="head",
    )


def _colors(usage: Usage) -> dict[str, str]:
    """Gives the first users or GPUs a colour each, which is the same in every month."""
    names = usage.rows().query("holder == 'job'")["name"]
    order = (3, 1, 2, 4, 5, 6, 7, 9)  # leaves out the palette's ink and grey
    return {
        name: f"light-dark({LIGHT.line(n)}, {DARK.line(n)})"
        for name, n in zip(names, order, strict=False)
    }


def _fill(name: str, holder: str, colors: dict[str, str]) -> dict[str, str]:
    plain = {"unused": "var(--edge)", "unknown": "var(--other)"}
    return {"background": plain.get(holder) or colors.get(name, "var(--muted)")}


def _chart(usage: Usage, chosen: str | None, colors: dict[str, str]) -> Node:
    """Returns a stacked bar for each month, which is also the link to that month."""
    months = usage.months[-CHART_MONTHS:]
    if chosen and chosen not in months:
        months = usage.months[usage.months.index(chosen) :][:CHART_MONTHS]
    table = usage.by_month()
    table["order"] = table["name"].map({name: number for number, name in enumerate(colors)})
    table = table[table["month"].isin(months)].sort_values(["holder", "order"])
    hours = table.groupby("month")["gpu_hours"].sum()
    columns = []
    for month in months:
        rows = table.loc[table["month"] == month, ["name", "holder", "gpu_hours"]]
        parts = [
            html.Span(
                title=f"{label(name, holder)}: {format_value(gpu_hours)} GPU-hours",
                style=_fill(name, holder, colors) | {"flexGrow": 1000 * gpu_hours / hours[month]},
            )
            for name, holder, gpu_hours in rows.to_numpy()
        ]
        height = {"height": f"{170 * hours[month] / hours.max():.0f}px"}
        total = f"{hours[month]:,.0f}" if hours[month] >= 10 else f"{hours[month]:.2g}"
        bar = html.Div(parts, className="stacked", style=height)
        columns.append(
            html.A(
                [html.B(total), bar, html.Span(_month_name(month))],
                href=_address(usage.by, None if month == chosen else month),
                className="faded" if chosen not in (None, month) else "",
            )
        )
    return html.Div(columns, className="months")


def _table(usage: Usage, month: str | None, colors: dict[str, str]) -> list[Node]:
    import pandas as pd  # slow to import, and a server loads this module as it starts

    rows = pd.concat([usage.rows(month), usage.total(month)], ignore_index=True)
    text, header = usage.as_text(rows), ["User" if usage.by == "user" else "GPU", *HEADINGS]
    if PAGE_ENERGY_UNIT.get() == "J":
        header[header.index("kWh")] = "Energy"
        joules = (rows["energy_kwh"].dropna() * J_PER_KWH).map(format_watt_hours)
        about = text["energy"].str.extract("(≈ |)", expand=False)
        text["energy"] = (about + joules.astype(str)).fillna(text["energy"])
    priced = usage.tariff.price_per_kwh is not None
    shown = slice(None if priced else -1)
    *lines, total = text.to_numpy().tolist()
    body: list[list[Node]] = [
        [[html.Span(className="swatch", style=_fill(name, holder, colors)), first], *figures]
        for name, holder, (first, *figures) in zip(
            rows["name"], rows["holder"], lines, strict=False
        )
    ]
    body.append(list(map(html.B, total)))
    notes = [
        "Only the time in which Wattline sampled is counted.",
        ESTIMATE_NOTE if rows["estimated_kwh"].any() else "",
        "" if priced else "To see the cost, give the price of a kWh in the Cost tab of any run.",
    ]
    return [
        html.H2(_month_name(month)),
        table("Usage", header[shown], [row[shown] for row in body]),
        hint(" ".join(filter(None, notes))),
    ]
