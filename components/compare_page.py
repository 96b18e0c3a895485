"""Two to ten runs: their curves overlaid, and their figures and settings against a baseline."""

from dash import Dash, Input, Output, State, dcc, html

from wattline.analysis.kinds import spelled
from wattline.analysis.units import DASH, format_energy, format_value, format_watt_hours
from wattline.components.chart.figure import Json
from wattline.components.chart.palette import DARK, LIGHT
from wattline.components.chart.rows import metric_title
from wattline.components.chart.view import Query, View
from wattline.components.compare_figure import common_axes, common_rows, compare_figure
from wattline.components.export_menu import picture_buttons
from wattline.components.run_in_view import RunInView
from wattline.components.share_dialog import copy_dialog, share_button, share_dialog
from wattline.components.tabs.config import MAX_KEYS, config_value
from wattline.components.tabs.series import series_link
from wattline.components.timeline_panel import (
    BLANK,
    as_new,
    axis_switch,
    chart,
    reset_button,
    rows_menu,
    screen_from,
    smoothing_slider,
)
from wattline.components.widgets import (
    Node,
    attrs,
    badge,
    button,
    checklist,
    hint,
    labelled,
    menu,
    select,
    slot,
    table,
    text_input,
)
from wattline.reports.compare import MAX_RUNS, MIN_RUNS, compare, pick_metric
from wattline.reports.compare_text import comparison_rows, guess_remark
from wattline.reports.report import Report
from wattline.server.access import is_owner, require_owner
from wattline.server.site import current_site
from wattline.store.errors import StoreError


def _open(run_ids: list[str]) -> list[RunInView]:
    if not MIN_RUNS <= len(run_ids) <= MAX_RUNS:
        raise StoreError(f"Choose from {MIN_RUNS} to {MAX_RUNS} runs to compare.")
    return [RunInView.open(run_id, "") for run_id in run_ids]


def layout(run_ids: list[str], query: str, editable: bool) -> Node:
    if editable and not MIN_RUNS <= len(run_ids) <= MAX_RUNS:
        return _picker(run_ids)
    runs, view = _open(run_ids), View.parse(query)
    kinds, kind = common_axes(runs, view)
    controls = [
        axis_switch(list(kinds), kind or ""),
        rows_menu(*common_rows(runs, view), view, scaled=True),
        smoothing_slider(view),
        html.Div(reset_button(), className="legend"),
    ]
    toolbar = html.Div(controls, className="toolbar", **attrs(data_controls=""))
    heading = [html.H1(f"{len(runs)} runs compared")]
    simulated = (
        badge("Simulated", "caution") if any(run.timeline.simulated for run in runs) else None
    )
    actions: list[Node] = [menu("Export", picture_buttons(), "right") if kind else None]
    if editable:
        href = current_site().url("?" + "&".join(f"run={run_id}" for run_id in run_ids))
        actions = [
            html.A("Change runs", href=href, className="button"),
            *actions,
            share_button(),
        ]
    else:
        actions.append(button("Copy link", "primary", data_command="copy-address"))
    head = [
        html.Div([*heading, simulated], className="heading"),
        html.Div(actions, className="actions"),
    ]
    return html.Div(
        [
            dcc.Store("compare-ids", data=run_ids),
            dcc.Store("editable", data=editable),
            html.Div(head, className="head"),
            slot("verdict", "card verdict"),
            chart("compare-chart", toolbar) if kind else None,
            slot("comparison", "card pane"),
            share_dialog(run_ids) if editable else copy_dialog(),
        ],
        **attrs(data_title="Compare"),
    )


def _picker(picked: list[str]) -> Node:
    require_owner()
    runs = {each.id: each.name for each in current_site().catalog.listing() if each.run}
    body = [html.H1("Compare runs")]
    if len(runs) < MIN_RUNS:
        link = html.A("Add another run", href=current_site().url(""))
        return html.Div(
            [*body, html.P(["A comparison needs two runs. ", link, "."])], className="card notice"
        )
    boxes = html.Div(
        checklist("run", runs, picked[:MAX_RUNS], most=MAX_RUNS), **attrs(data_controls="")
    )
    about = html.P(f"Tick from {MIN_RUNS} to {MAX_RUNS} runs.")
    go = button("Compare", "primary", data_command="compare")
    return html.Div(
        [*body, about, boxes, go], className="card notice", **attrs(data_title="Compare")
    )


def _compared(runs: list[RunInView], query: Query) -> Report:
    ids = [run.run_id for run in runs]
    named = [(run.opened.run.name, run.timeline) for run in runs]
    baseline = ids.index(query.text("base")) if query.text("base") in ids else 0
    corrections = [run.correction for run in runs]
    try:
        return compare(named, baseline, query.text("metric"), query.number("target"), corrections)
    except ValueError:  # the address names a metric that these runs lack
        return compare(named, baseline, corrections=corrections)


def _verdict(runs: list[RunInView], result: Report, query: Query) -> list[Node]:
    names = {run.run_id: run.opened.run.name for run in runs}
    fields = [labelled("Baseline", select("base", names, runs[result["baseline"]].run_id))]
    if result["metric"]:
        options = {row: metric_title(row) for row in result["metrics"]}
        target = text_input(
            "target", query.number("target"), "number", placeholder=format_value(result["target"])
        )
        fields += [
            labelled("Metric", select("metric", options, result["metric"])),
            labelled("Target", target, "short"),
        ]
    return [
        html.P([_answer(result), *_guess_links(runs, result)]),
        html.Div(fields, className="fields", **attrs(data_controls="")),
    ]


def _guess_links(runs: list[RunInView], result: Report) -> list[Node]:
    """Links to the form that settles the split, in each run where it is a guess."""
    links: list[Node] = []
    for run, figures in zip(runs, result["runs"], strict=True):
        if figures["split_guessed"] and is_owner():
            metric = pick_metric(run.timeline, result["metric"], result["split"])
            assert metric
            href = current_site().url(f"runs/{run.run_id}") + series_link(metric)
            label = f"Settle it in {figures['name'][:30]}"
            links += [" ", html.A(label, href=href, className="badge caution")]
    return links


def _answer(result: Report) -> Node:
    if result["target"] is None:
        return "These runs have no loss or score to hold their energy against."
    goal = f"{result['split']} {spelled(result['metric'])} {format_value(result['target'])}"
    goal += guess_remark(result)
    reached = [run for run in result["runs"] if run["target_reached"]]
    known = sorted(
        (r for r in reached if r["target_energy_j"] is not None), key=lambda r: r["target_energy_j"]
    )
    if not known:
        why = "the energy is unknown, as no power readings are tied to their logs"
        return (
            f"{len(reached)} of these runs reached {goal}; {why}."
            if reached
            else f"No run reached {goal}."
        )
    text = f" reached {goal} on the least energy: {_in_both_units(known[0]['target_energy_j'])}"
    if len(known) > 1:
        text += f", against {_in_both_units(known[1]['target_energy_j'])} for {known[1]['name']}"
    if unknown := len(reached) - len(known):
        text += f" ({unknown} more reached it on unknown energy)"
    return [html.B(known[0]["name"]), f"{text}."]


def _key(number: int) -> Node:
    color = f"light-dark({LIGHT.line(number)}, {DARK.line(number)})"
    return html.Span(className="swatch", style={"background": color})


def _tables(runs: list[RunInView], result: Report, linked: bool) -> list[Node]:
    header: list[Node] = []
    for number, run in enumerate(runs):
        name = run.opened.run.name
        label = html.A(name, href=current_site().url(f"runs/{run.run_id}")) if linked else name
        role = html.Small("baseline") if number == result["baseline"] else None
        header.append([_key(number), label, role or html.Small()])
    rows = [
        [label, *([value, html.Small(change)] for value, change in cells)]
        for label, cells in comparison_rows(result)
    ]
    parts = [html.H2("Figures"), table("Figures", ["Figure", *header], rows)]
    settings = [
        [
            entry["key"],
            *(DASH if v is None else html.Code(config_value(v)) for v in entry["values"]),
        ]
        for entry in result["config"][:MAX_KEYS]
    ]
    names = ["Setting", *(run.opened.run.name for run in runs)]
    differences = table("Configuration", names, settings, len(names)) if settings else None
    nothing = hint("The logs show no difference in configuration.")
    return [*parts, html.H2("Differences in configuration"), differences or nothing]


def _in_both_units(energy_j: float) -> str:
    """The energy axis counts Wh, and the table joules."""
    return f"{format_watt_hours(energy_j)} ({format_energy(energy_j)})"


def register(app: Dash) -> None:
    @app.callback(
        Output("compare-chart", "figure"),
        Input("screen", "data"),
        Input("view", "data"),
        State("query", "data"),
        State("compare-ids", "data"),
    )
    def redraw(told: Json, _view: object, query: str, run_ids: list[str]) -> Json:
        tables = current_site().library.tables
        figure = compare_figure(_open(run_ids), View.parse(query), screen_from(told), tables)
        return as_new(figure.to_json()) if figure else BLANK

    @app.callback(
        Output("verdict", "children"),
        Output("comparison", "children"),
        Input("lists", "data"),
        State("query", "data"),
        State("compare-ids", "data"),
        State("editable", "data"),
    )
    def fill(_lists: object, text: str, run_ids: list[str], editable: bool) -> tuple[Node, Node]:
        runs, query = _open(run_ids), Query(text)
        result = _compared(runs, query)
        return _verdict(runs, result, query), _tables(runs, result, editable and is_owner())
