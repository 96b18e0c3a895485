"""The run page as one file that opens offline, and its chart as a picture."""

from collections.abc import Callable

from dash import html
from flask import Flask, Response, jsonify, request
from werkzeug.utils import secure_filename

from wattline.analysis.energy.cost import NO_RATES, Tariff
from wattline.analysis.findings.warnings import alignment_warnings, data_warnings
from wattline.analysis.job.status import find_status
from wattline.analysis.timeline import Timeline
from wattline.analysis.timeline.job_text import describe_job
from wattline.analysis.units import PAGE_ENERGY_UNIT
from wattline.components.chart.figure import Json
from wattline.components.chart.run_figure import STANDALONE_BUCKETS, run_figure, standalone_figure
from wattline.components.chart.standalone import PAPER, picture
from wattline.components.chart.view import Query, View
from wattline.components.energy_panel import energy_panel
from wattline.components.findings_panel import findings_panel
from wattline.components.help import METHOD
from wattline.components.offline import offline_page
from wattline.components.run_in_view import RunInView
from wattline.components.run_page import heading
from wattline.components.tabs.config import config_tab
from wattline.components.tabs.cost import cost_tab
from wattline.components.tabs.files import file_summary
from wattline.components.tabs.metrics import metrics_tab
from wattline.components.tabs.notes import events_table, notes_table
from wattline.components.tabs.phases import phases_tab
from wattline.components.tiles import tiles
from wattline.components.timeline_panel import BLANK
from wattline.components.widgets import Node, hint, script_component
from wattline.server.site import current_site
from wattline.store.library import OpenedRun
from wattline.store.runs.stored_run import StoredRun
from wattline.store.state.tariff import usable_tariff

ALL_ROWS = 10**6


def html_report(shown: RunInView, tariff: Tariff) -> str:
    figure = standalone_figure(shown.timeline, shown.opened.notes, shown.view, shown.summed)
    return offline_page(shown.opened.run.name, _body(shown, tariff, figure))


def unstored_report(name: str, timeline: Timeline, tariff: Tariff = NO_RATES) -> str:
    """Returns the page for files that are not in a data folder, as for `wattline report`."""
    opened = OpenedRun(StoredRun("", name), "", timeline, 0.0)
    before = PAGE_ENERGY_UNIT.set("Wh")
    try:
        return html_report(RunInView("", opened, Query(""), View()), tariff)
    finally:
        PAGE_ENERGY_UNIT.reset(before)


def _body(shown: RunInView, tariff: Tariff, drawn: Json | None) -> list[Node]:
    timeline = shown.timeline
    warnings = alignment_warnings(timeline) + data_warnings(timeline)
    job = describe_job(timeline)
    status = find_status(timeline.sources)
    if status.state in ("running", "silent", "failed") or status.cut_off:
        warnings.insert(0, status.explanation)
    parts = [
        html.Div(heading(shown), className="heading"),
        html.Div(
            [html.Div(html.Span(text), className="banner") for text in warnings]
            + [html.Div(html.Span(job), className="banner calm") if job else None],
            className="banners",
        ),
    ]
    if drawn:
        about = "Drag to zoom, double-click to reset. "
        about += f"Curves keep {STANDALONE_BUCKETS:,} lows and highs."
        chart = html.Div(hint(about), className="toolbar"), script_component("Chart", figure=drawn)
        side = [html.Div(it(shown), className="card") for it in (energy_panel, findings_panel)]
        columns = [html.Div(chart, className="card timeline"), html.Div(side, className="side")]
        parts += [html.Div(tiles(shown), className="tiles"), html.Div(columns, className="columns")]
    notes = notes_table(shown)
    files = (html.Div(file_summary(it), className="file") for it in timeline.sources)
    sections: list[tuple[object, Callable[[], list[Node]]]] = [
        (notes, lambda: [html.H2("Notes"), notes]),
        (drawn, lambda: [html.H2("Metrics"), *metrics_tab(shown, ALL_ROWS)]),
        (timeline.by_name(), lambda: [html.H2("Phases"), *phases_tab(shown, ALL_ROWS)]),
        (timeline.meter or timeline.host, lambda: cost_tab(shown, tariff)),
        (timeline.events, lambda: events_table(shown, ALL_ROWS)),
        (any(source.parsed.facts for source in timeline.sources), lambda: config_tab(shown)),
        (True, lambda: [html.H2("Files"), *files]),
        (True, lambda: [html.H2("Method"), *map(html.P, METHOD[:2])]),
    ]
    return parts + [html.Div(make(), className="card pane") for wanted, make in sections if wanted]


def download(run_id: str) -> Response:
    shown = RunInView.open(run_id, request.query_string.decode(errors="replace"))
    name = f"{secure_filename(shown.opened.run.name) or 'run'}.html"
    page = html_report(shown, usable_tariff(current_site().library.data_dir))
    return Response(page, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def chart_picture(run_id: str) -> Response:
    shown = RunInView.open(run_id, request.query_string.decode(errors="replace"))
    figure = run_figure(shown.timeline, shown.opened.notes, shown.view, PAPER, shown.summed)
    return jsonify(picture(figure, shown.opened.run.name) if figure else BLANK)


def install(server: Flask) -> None:
    server.add_url_rule("/api/runs/<run_id>/report.html", "html_report", download)
    server.add_url_rule("/api/runs/<run_id>/_picture", view_func=chart_picture)
