"""The chart and its controls."""

import secrets
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html

from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.axes import usable_axes
from wattline.components.chart.figure import Json, Screen
from wattline.components.chart.palette import DARK, LIGHT
from wattline.components.chart.phase_key import phase_key
from wattline.components.chart.rows import row_titles, shown_rows
from wattline.components.chart.run_figure import run_figure
from wattline.components.chart.view import MAX_ROWS, View
from wattline.components.run_in_view import RunInView, panel
from wattline.components.tabs.series import guess_key
from wattline.components.widgets import (
    Node,
    action_button,
    attrs,
    button,
    checklist,
    choice,
    hint,
    menu,
    select,
    slot,
    swatch,
    text_input,
)
from wattline.server.access import edit_run
from wattline.server.site import current_site
from wattline.store.library import Library, OpenedRun
from wattline.store.sums import summed_curve

# assets/chart.js does the zooming and the crosshair, so plotly only draws.
GRAPH_CONFIG: Any = {"staticPlot": True, "displayModeBar": False, "showSendToCloud": False}
FOLLOWED = {"": "Whole run", "60": "Last minute", "300": "Last 5 min", "1800": "Last 30 min"}
BLANK = {
    "layout": {"height": 560, "paper_bgcolor": "rgba(0,0,0,0)", "plot_bgcolor": "rgba(0,0,0,0)"}
}
BLANK["layout"] |= {"xaxis": {"visible": False}, "yaxis": {"visible": False}}


def chart(graph_id: str, toolbar: Node) -> Node:
    graph = dcc.Graph(graph_id, figure=BLANK, config=GRAPH_CONFIG, responsive=False)
    label = "Timeline. Drag to zoom, or press ? for the keys."
    overlays = [html.Div(className=name) for name in ("crosshair", "selection", "tooltip")]
    area = html.Div(
        [graph, *overlays],
        className="chart busy",
        tabIndex=0,
        role="group",
        **attrs(aria_label=label),
    )
    return html.Div([dcc.Store("screen"), toolbar, area], className="card timeline")


def timeline_panel() -> Node:
    return chart("chart", slot("toolbar", "toolbar", **attrs(data_controls="")))


def screen_from(measured: Mapping[str, Any]) -> Screen:
    width_px = min(max(int(measured["width"]), 240), 4000)
    return Screen(DARK if measured["dark"] else LIGHT, width_px)


def axis_switch(kinds: list[str], current: str, step_name: str = "step") -> Node:
    """`step_name` is what the step axis counts: "step", "epoch" or "point"."""
    labels = {kind: (step_name if kind == "step" else kind).capitalize() for kind in kinds}
    radios = [choice("x", kind, label, kind == current, "radio") for kind, label in labels.items()]
    return html.Div(radios, className="switch", role="radiogroup", **attrs(aria_label="X axis"))


def rows_menu(titles: Mapping[str, str], checked: list[str], view: View, scaled: bool) -> Node:
    label = ["Rows ", html.Span(**attrs(data_count="row"))]
    items = [checklist("row", titles, checked, most=MAX_ROWS)]
    log_y = [html.Hr(), choice("log", "1", "Log y for metrics", view.log_y)]
    return menu(label, items + (log_y if scaled else []))


def smoothing_slider(view: View) -> Node:
    slider = text_input("smooth", view.smoothing, "range", min=0, max=0.99, step=0.01)
    return html.Label(["Smoothing", slider], className="slider")


def reset_button() -> Node:
    return button("Reset zoom", "quiet reset", data_command="reset")


def toolbar(shown: RunInView) -> list[Node]:
    timeline, view = shown.timeline, shown.view
    placed = view.place(timeline)
    if placed is None:
        return []
    rows = rows_menu(row_titles(timeline), shown_rows(timeline, view), view, bool(timeline.metrics))
    controls = [axis_switch(list(usable_axes(timeline)), placed[0].kind, placed[0].step_name), rows]
    if len(timeline.all_gpus) > 1:
        controls.append(_gpu_menu(shown))
    if timeline.metrics:
        controls.append(smoothing_slider(view))
    if shown.opened.run.growing and timeline.timed:
        followed = select("last", FOLLOWED, shown.query.text("last"), **attrs(aria_label="Follow"))
        pause = [html.Span("Pause", className="following"), html.Span("Follow", className="paused")]
        controls += [followed, button(pause, data_command="pause")]
    return [
        *controls,
        html.Div([guess_key(shown), *legend(shown), reset_button()], className="legend"),
    ]


def legend(shown: RunInView) -> list[Node]:
    return [
        html.Span([swatch(entry.swatch), entry.label], title=entry.explanation)
        if entry.swatch
        else html.I(entry.label, title=entry.explanation)
        for entry in phase_key(shown.timeline)
    ]


def _gpu_menu(shown: RunInView) -> Node:
    timeline = shown.timeline
    labels = {
        gpu.id: f"{gpu.label} · {gpu.info.name}" if gpu.info.name else gpu.label
        for gpu in timeline.all_gpus
    }
    items = [
        checklist("gpu", labels, [gpu.id for gpu in timeline.gpus], least=1),
        hint("Only the ticked GPUs count in the figures."),
        html.Hr(),
        choice("sum", "1", "Sum power and memory", shown.view.summed),
    ]
    if shown.editable:
        items.append(action_button("keep-gpus", "Make this the run's default", run=shown.run_id))
    return menu(["GPUs ", html.Span(**attrs(data_count="gpu"))], items)


@action("keep-gpus")
def _keep_gpus(form: Form) -> ActionResult:
    chosen = [gpu.id for gpu in RunInView.open(form.text("run"), form.text("query")).timeline.gpus]
    with edit_run(form.text("run")) as run:
        run.gpus = chosen
    return ActionResult("The run's figures now count these GPUs everywhere.")


@lru_cache(maxsize=16)
def draw(library: Library, opened: OpenedRun, view: View, screen: Screen) -> Json:
    figure = run_figure(
        opened.timeline,
        opened.notes,
        view,
        screen,
        lambda quantity: summed_curve(library.tables, opened, quantity),
    )
    return figure.to_json() if figure else BLANK


def as_new(figure: Json) -> Json:
    """The figure, made unique. Dash skips an unchanged figure, and the page would wait for it."""
    return figure | {"layout": figure["layout"] | {"datarevision": secrets.token_hex(4)}}


def register(app: Dash) -> None:
    app.clientside_callback(
        ClientsideFunction("wattline", "measure"), Output("screen", "data"), Input("screen", "id")
    )
    panel(app, ["toolbar"], "shape")(toolbar)

    @app.callback(
        Output("chart", "figure"),
        Input("screen", "data"),
        Input("view", "data"),
        Input("revision", "data"),
        State("query", "data"),
        State("run-id", "data"),
    )
    def redraw(measured: Json, _view: object, _revision: object, query: str, run_id: str) -> Json:
        shown, library = RunInView.open(run_id, query), current_site().library
        opened, view, screen = shown.opened, shown.view, screen_from(measured)
        if opened.run.growing:
            return as_new(draw(library, opened, view, screen))
        key = ("view", opened.revision, view, screen)
        return as_new(library.view_cache.remember(key, lambda: draw(library, opened, view, screen)))
