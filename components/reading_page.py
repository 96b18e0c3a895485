"""What a run's page shows while its files are read: the progress, and a long file's curves so far.

It shows no totals and no phases, because a reader could mistake them for the whole run's.
"""

from typing import Any

from dash import Dash, Input, Output, State, dcc, html, no_update

from wattline.analysis.phases.totals import PhaseTotals
from wattline.analysis.timeline import Timeline
from wattline.columns.column import ColumnFolder
from wattline.components.chart.buckets import ViewBuckets
from wattline.components.chart.figure import Json, Screen, as_text, box
from wattline.components.chart.palette import GRID
from wattline.components.chart.rows import build_rows
from wattline.components.chart.run_figure import base_figure
from wattline.components.chart.view import View
from wattline.components.timeline_panel import chart, chart_answer, screen_from
from wattline.components.widgets import Node, attrs, head, hint, native
from wattline.server.access import require_view
from wattline.server.site import current_site
from wattline.store.sources import PartOfFile

ABOUT = "Wattline is reading the files. This happens once; the figures follow by themselves."
WAIT_S = 1.0
LEAST_DRAWN_SHARE = 0.5  # of the chart's width, however little has been read


def layout(name: str, run_id: str, fraction: float) -> Node:
    current_site().library.read_so_far(run_id).wanted = True
    bar = native("progress", {"max": 1, "value": fraction, "aria-label": "Read so far"})
    so_far = chart("chart-so-far", html.Div([bar, hint(ABOUT)], className="toolbar"))
    parts = [dcc.Store("reading-id", data=run_id), head(html.H1(name)), so_far]
    return html.Div(parts, **attrs(data_reading=run_id, data_title=name))


def partial_figure(part: PartOfFile, rows: tuple[str, ...] | None, screen: Screen) -> Json | None:
    """Draws what has been read so far, and greys out the rest of the chart as "Not read yet"."""
    timeline = Timeline([part.source], find_totals=lambda *_: PhaseTotals(ColumnFolder()))
    view = View(rows=rows)
    if (placed := view.place(timeline)) is None:
        return None
    axis, (start, read_to) = placed[0], placed[0].extent
    if not start < read_to:
        return None
    end = start + (read_to - start) / min(max(part.fraction, LEAST_DRAWN_SHARE), 0.9)
    buckets = ViewBuckets(axis, start, end, screen.bucket_count)
    if not (drawn := build_rows(buckets, view, lambda _: None)):
        return None
    figure = base_figure(drawn, buckets, screen)
    figure.add_to_x_title(f"Only the first {part.fraction:.0%} of {as_text(part.source.name, 40)}")
    for bottom, top in figure.domains:
        figure.add_path("unread", box(read_to, end, bottom, top), fillcolor=GRID)
        figure.annotations.append(
            {"x": (read_to + end) / 2, "y": (bottom + top) / 2, "yref": "paper"}
            | {"text": "Not read yet", "showarrow": False}
        )
    return figure.to_json()


def register(app: Dash) -> None:
    @app.callback(
        Output("chart-so-far", "figure"),
        Input("screen", "data"),
        Input("revision", "data"),
        State("query", "data"),
        State("reading-id", "data"),
    )
    def redraw(measured: Json, _revision: object, query: str, run_id: str) -> Any:
        require_view(run_id)
        part = current_site().library.read_so_far(run_id).take(WAIT_S)
        figure = part and partial_figure(part, View.parse(query).rows, screen_from(measured))
        return chart_answer(figure, query) if figure else no_update
