"""The chart and its controls."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dash import ClientsideFunction, Dash, Input, Output, Patch, State, ctx, dcc, html

from wattline.components.banners import set_job_button
from wattline.components.chart.axes import usable_axes
from wattline.components.chart.figure import Json, Screen
from wattline.components.chart.rows import row_titles
from wattline.components.chart.run_figure import run_figure
from wattline.components.chart.shading import phase_key
from wattline.components.chart.ticks import axis_label
from wattline.components.chart.view import MAX_ROWS, View
from wattline.components.following import figure_patch, with_lists
from wattline.components.run_in_view import RunInView, panel
from wattline.components.widgets import (
    Node,
    button,
    checklist,
    choice,
    field,
    hint,
    menu,
    script_component,
    select,
    slot,
    swatch,
)
from wattline.server.site import current_site
from wattline.store.cache.tables import cache_key

FOLLOWED = {"": "Whole run", "60": "Last minute", "300": "Last 5 min", "1800": "Last 30 min"}
BLANK: Json = {
    "data": [],
    "layout": {"height": 560, "paper_bgcolor": "rgba(0,0,0,0)", "plot_bgcolor": "rgba(0,0,0,0)"}
    | {"xaxis": {"visible": False}, "yaxis": {"visible": False}},
}
SHARED_WIDTH_PX = 100  # live viewers whose charts differ by less get the same drawing


def chart(graph_id: str, toolbar: Node) -> Node:
    """Returns the card of a zoomable chart. A callback fills it through `graph_id`'s `figure`."""
    label = "Timeline. Drag to zoom, or press ? for the keys."
    overlays = [html.Div(className=name) for name in ("crosshair", "selection", "tooltip")]
    parts = [script_component("Chart", id=graph_id), *overlays]
    area = slot(f"{graph_id}-area", "chart busy", parts, tabIndex=0, role="group", aria_label=label)
    return html.Div([dcc.Store("screen"), toolbar, area], className="card timeline")


def timeline_panel() -> Node:
    return chart("chart", slot("toolbar", "toolbar", data_controls=""))


def screen_from(measured: Mapping[str, Any]) -> Screen:
    return Screen(min(max(int(measured["width"]), 240), 4000))


def chart_controls(
    view: View, axes: list[str], titles: Mapping[str, str], rows: list[str], step_name: str = "step"
) -> list[Node]:
    """Returns the switch between `axes`, the menu of rows, the smoothing and Reset zoom.

    `titles` has every row on offer, and `rows` those in view. `step_name` is what steps count.
    """
    radios = [choice("x", it, axis_label(it, step_name), it == view.axis, "radio") for it in axes]
    locked = titles.keys() - rows if len(rows) >= MAX_ROWS else ()
    log_x = choice("logx", "1", "Log x for counts and energy", view.log_x)
    log_y = choice("log", "1", "Log y for metrics", view.log_y)
    limit = hint(f"At most {MAX_ROWS} fit at once. Untick one to add another.") if locked else None
    items = [limit, checklist("row", titles, rows, locked), html.Hr(), log_x, log_y]
    return [
        slot("axes", "switch", radios, role="radiogroup", aria_label="X axis"),
        menu(f"Rows ({len(rows)} of {len(titles)})", items),
        field("Smoothing", "smooth", view.smoothing, "slider", kind="range", max=0.99, step=0.01),
        button("Reset zoom", "quiet reset", data_command="reset"),
    ]


def picture_buttons(what: str, path: str) -> list[Node]:
    """`path` is the API's for the figure to save. The view's parameters are added to it."""
    return [
        button(f"{what} as {kind.upper()}", data_command="picture", data_format=kind, data_api=path)
        for kind in ("png", "svg")
    ]


def toolbar(shown: RunInView) -> list[Node]:
    timeline = shown.timeline
    if (placed := shown.view.place(timeline)) is None:
        return []
    view, axes = replace(shown.view, axis=placed[0].kind), list(usable_axes(timeline))
    titles, step_name = row_titles(timeline), placed[0].step_name
    *controls, smoothing, reset = chart_controls(view, axes, titles, shown.rows, step_name)
    controls += [_gpu_menu(shown)] if timeline.all_gpus[1:] else []
    controls += [smoothing] if timeline.metrics else []
    if shown.opened.run.growing and timeline.timed:
        followed = select("last", FOLLOWED, shown.query.text("last"), aria_label="Follow")
        pause = [html.Span("Pause", className="following"), html.Span("Follow", className="paused")]
        controls += [followed, button(pause, data_command="pause")]
    key = [
        html.Span([swatch(it.swatch), it.label] if it.swatch else html.I(it.label), title=it.why)
        for it in phase_key(timeline)
    ]
    return [*controls, html.Div([*key, reset], className="legend")]


def _gpu_menu(shown: RunInView) -> Node:
    timeline = shown.timeline
    labels = {
        gpu.id: f"{gpu.label} · {gpu.info.name}" if gpu.info.name else gpu.label
        for gpu in timeline.all_gpus
    }
    ticked = [gpu.id for gpu in timeline.gpus]
    items = [
        checklist("gpu", labels, ticked, locked=ticked if len(ticked) == 1 else ()),
        hint("Only the ticked GPUs count in the figures. Keep at least one."),
        html.Hr(),
        choice("sum", "1", "Sum power and memory", shown.view.summed),
        set_job_button(shown) if shown.editable else None,
    ]
    return menu(f"GPUs ({len(ticked)} of {len(labels)})", items)


def _answer(shown: RunInView, screen: Screen, query: str, held_key: str) -> Json | Patch:
    """Returns the figure or, if the run grows and the browser's figure is cached, a Patch."""
    growing = shown.opened.run.growing
    if growing and screen.width_px > 6 * SHARED_WIDTH_PX:
        screen = Screen(screen.width_px // SHARED_WIDTH_PX * SHARED_WIDTH_PX)
    # The run is part of every key, so that nobody gets a drawing of a run that they may not see.
    cache, run_id = current_site().library.view_cache, shown.run_id
    key = cache_key(shown.opened.revision, shown.view, screen, growing)

    def draw() -> Json:
        figure = run_figure(shown.timeline, shown.opened.notes, shown.view, screen, shown.summed)
        return (figure.to_json() if figure else BLANK) | {"key": key, "growing": growing}

    figure = cache.shared((run_id, key), draw, lasting=not growing)
    held = cache.in_memory((run_id, held_key)) if growing and key != held_key else None
    # A drawing from before the run went on has base64 arrays, which a Patch cannot extend.
    if not (held and held["growing"]):
        return chart_answer(with_lists(figure) if growing else figure, query)
    answer = chart_answer(figure | {"base": held_key}, query)
    return cache.shared((run_id, key, held_key, query), lambda: figure_patch(answer, held))


def asked_query(view: Json | None, address_query: str | None) -> str:
    """The query to draw. During a drag, the page asks for a view that is not yet in the address."""
    return str(view["query"]) if view else address_query or ""


def chart_answer(figure: Json, query: str) -> Json:
    """Labels a figure with its query, and with a random mark that makes it differ from the last.

    Dash does not pass on an unchanged figure, and the page would go on waiting for it.
    """
    return figure | {"query": query, "at": secrets.token_hex(4)}


def register(app: Dash) -> None:
    app.clientside_callback(
        ClientsideFunction("wattline", "measure"), Output("screen", "data"), Input("screen", "id")
    )
    panel(app, ["toolbar"], "outline", "controls")(toolbar)

    @app.callback(
        Output("chart", "figure"),
        Input("screen", "data"),
        Input("view", "data"),
        Input("revision", "data"),
        State("query", "data"),
        State("run-id", "data"),
    )
    def redraw(measured: Json, view: Json | None, revision: Any, query: str, run_id: str) -> Any:
        query, screen = asked_query(view, query), screen_from(measured)
        shown = RunInView.open(run_id, query, recent=True)
        follows = ctx.triggered_id == "revision" and isinstance(revision, dict)
        return _answer(shown, screen, query, str(revision.get("held")) if follows else "")
