"""An unfinished run's forecast, the form for its length, and the best run to hold it against."""

from urllib.parse import urlencode

from dash import html

from wattline.analysis.forecast import forecast
from wattline.components.actions import ActionResult, Form, action
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import (
    Node,
    attrs,
    button,
    dialog,
    form,
    hint,
    labelled,
    select,
    text_input,
    tile,
)
from wattline.reports.forecast_text import forecast_figures
from wattline.reports.sweep import NamedSummary, Sweep
from wattline.server.access import edit_run
from wattline.server.site import current_site
from wattline.store.errors import StoreError
from wattline.store.runs.stored_run import DEFAULT_PROJECT
from wattline.store.state.tariff import usable_tariff

UNITS = {"step": "Steps", "epoch": "Epochs"}
MAX_LENGTH = 1e15


def forecast_tiles(shown: RunInView) -> list[Node]:
    if not (found := forecast(shown.timeline)):
        return []
    tariff = usable_tariff(current_site().library.data_dir)
    (label, share, length), *others = forecast_figures(found, tariff)
    bar = html.Progress(value=f"{found.fraction:.4f}", max="1", **attrs(aria_label=label))
    change = button("Change", "link", data_open="length") if shown.editable else None
    return [tile(label, [share, bar], [length, ". ", change]), *(tile(*it) for it in others)]


def length_dialog(shown: RunInView) -> Node:
    count, unit = shown.opened.run.length or (None, "step")
    fields = [
        labelled("The whole job has", text_input("count", count, "number", min=0)),
        labelled("Unit", select("unit", UNITS, unit)),
    ]
    about = hint("The forecast runs to this length. Leave it empty to take the log's own.")
    body = [html.Div(fields, className="fields"), about, button("Save", "primary")]
    return dialog(
        "length", "Set the job's length", [form("length", body, "stack", run=shown.run_id)]
    )


@action("length")
def _set_length(submitted: Form) -> ActionResult:
    run_id, count, unit = submitted.text("run"), submitted.number("count"), submitted.text("unit")
    if unit not in UNITS or not (count is None or 0 < count < MAX_LENGTH):
        raise StoreError("A job's length is a number of steps or epochs above 0.")
    with edit_run(run_id) as run:
        run.length = None if count is None else (count, unit)
    if count is None or forecast(RunInView.open(run_id, None).timeline):
        return ActionResult()
    return ActionResult(
        f"Saved. A forecast needs two timed lines that count {unit}s, and work left."
    )


def best_run_banner(shown: RunInView) -> list[Node]:
    """Offers to hold a live run against its project's best finished run.

    Loose runs may be unrelated, so none of them is the best.
    """
    run, site = shown.opened.run, current_site()
    if not (shown.editable and run.growing) or run.project == DEFAULT_PROJECT:
        return []
    named = [
        NamedSummary(it.name, it.summary, it.problem, it.id, it.run.counts)
        for it in site.catalog.listing(ids=site.catalog.ids_in(run.project))
        if it.run and not it.run.growing
    ]
    sweep = Sweep(named, group_by=())
    if not (sweep.ranking and sweep.ranked):
        return []
    best, timeline = sweep.ranked[0].runs[0], shown.timeline
    axes = {"step": timeline.metrics, "energy": timeline.energy_j and best.figures["energy_j"]}
    links = [
        html.A(
            f"Compare by {axis}",
            href=site.url("compare?" + urlencode({"run": [best.id, run.id], "x": axis}, True)),
        )
        for axis, usable in axes.items()
        if usable
    ]
    text = f"The project's best finished run by {sweep.ranking.label} is “{best.name}”."
    return [html.Div([html.Span(text), *links], className="banner calm job")]
