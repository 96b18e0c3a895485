"""The run page as one file that opens offline, and its chart as a picture."""

from dataclasses import replace

from dash import Dash, html
from flask import Response, jsonify, request
from werkzeug.utils import secure_filename

from wattline.analysis.energy.cost import NO_RATES, Tariff
from wattline.analysis.timeline import Timeline
from wattline.analysis.units import PAGE_ENERGY_UNIT
from wattline.components.banners import banners
from wattline.components.chart.run_figure import (
    PAPER,
    STANDALONE_BUCKETS,
    picture,
    run_figure,
    standalone_figure,
)
from wattline.components.chart.view import Query, View
from wattline.components.help import METHOD
from wattline.components.offline import offline_page
from wattline.components.run_in_view import RunInView
from wattline.components.run_page import heading
from wattline.components.side_panel import energy_panel, findings_panel
from wattline.components.tabs.strip import offered_tabs
from wattline.components.tiles import tiles
from wattline.components.timeline_panel import BLANK
from wattline.components.widgets import Node, head, hint, script_component
from wattline.store.library import OpenedRun
from wattline.store.runs.stored_run import StoredRun


def html_report(shown: RunInView) -> str:
    """Returns the run page's own panels, with every tab below the last."""
    shown = replace(shown, offline=True)
    parts: list[Node] = [head(heading(shown)), html.Div(banners(shown), className="banners")]
    if drawn := standalone_figure(shown.timeline, shown.opened.notes, shown.view, shown.summed):
        about = "Drag to zoom, double-click to reset. "
        about += f"Curves keep {STANDALONE_BUCKETS:,} lows and highs."
        chart = html.Div(hint(about), className="toolbar"), script_component("Chart", figure=drawn)
        side = [html.Div(it(shown), className="card") for it in (energy_panel, findings_panel)]
        columns = [html.Div(chart, className="card timeline"), html.Div(side, className="side")]
        parts += [html.Div(tiles(shown), className="tiles"), html.Div(columns, className="columns")]
    sections = {title: tab(shown) for title, tab in offered_tabs(shown).values()}
    for title, content in (sections | {"Method": list(map(html.P, METHOD[:2]))}).items():
        parts += [html.H2(title), html.Div(content, className="card pane")]
    return offline_page(shown.opened.run.name, parts)


def unstored_report(name: str, timeline: Timeline, tariff: Tariff = NO_RATES) -> str:
    """Returns the page for files that are not in a data folder, as for `wattline report`."""
    opened = OpenedRun(StoredRun("", name), "", timeline, 0.0)
    before = PAGE_ENERGY_UNIT.set("Wh")
    try:
        return html_report(RunInView("", opened, Query(""), View(), rates=tariff))
    finally:
        PAGE_ENERGY_UNIT.reset(before)


def download(run_id: str) -> Response:
    shown = RunInView.open(run_id, request.query_string.decode(errors="replace"))
    name = f"{secure_filename(shown.opened.run.name) or 'run'}.html"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(html_report(shown), headers=headers)


def chart_picture(run_id: str) -> Response:
    shown = RunInView.open(run_id, request.query_string.decode(errors="replace"))
    figure = run_figure(shown.timeline, shown.opened.notes, shown.view, PAPER, shown.summed)
    return jsonify(picture(figure, shown.opened.run.name) if figure else BLANK)


def register(app: Dash) -> None:
    app.server.add_url_rule("/api/runs/<run_id>/report.html", "html_report", download)
    app.server.add_url_rule("/api/runs/<run_id>/_picture", view_func=chart_picture)
