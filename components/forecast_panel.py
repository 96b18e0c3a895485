"""An unfinished run's forecast, the form for its length, and the best run to hold it against."""

from dash import html

from wattline.analysis.forecast import forecast
from wattline.components.actions import ActionResult, Form, action
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, attrs, banner, button, field, form_dialog, hint, tile
from wattline.reports.figures import forecast_figures
from wattline.reports.sweep import Sweep
from wattline.server.access import edit_run
from wattline.server.site import current_site
from wattline.store.errors import StoreError
from wattline.store.runs.stored_run import DEFAULT_PROJECT

UNITS = {"step": "Steps", "epoch": "Epochs"}
MAX_LENGTH = 1e15


def forecast_tiles(shown: RunInView) -> list[Node]:
    if not (found := forecast(shown.timeline)):
        return []
    (label, share, length), *others = forecast_figures(found, shown.tariff)
    bar = html.Progress(value=f"{found.fraction:.4f}", max="1", **attrs(aria_label=label))
    change = button("Change", "link", data_open="length") if shown.editable else None
    return [tile(label, [share, bar], [length, ". ", change]), *(tile(*it) for it in others)]


def length_dialog(shown: RunInView) -> Node:
    count, unit = shown.opened.run.length or (None, "step")
    length = field("The whole job has", "count", count, kind="number", min=0)
    row = html.Div([length, field("Unit", "unit", unit, options=UNITS)], className="fields")
    about = hint("The forecast runs to this length. Leave it empty to take the log's own.")
    return form_dialog("length", "Set the job's length", [row, about], "Save", run=shown.run_id)


@action("length")
def _set_length(submitted: Form) -> ActionResult:
    run_id, count, unit = submitted.text("run"), submitted.number("count"), submitted.text("unit")
    if unit not in UNITS or not (count is None or 0 < count < MAX_LENGTH):
        raise StoreError("A job's length is a number of steps or epochs above 0.")
    with edit_run(run_id) as run:
        run.length = None if count is None else (count, unit)
    unusable = count and not forecast(RunInView.open(run_id, None).timeline)
    why = f"Saved. A forecast needs two timed lines that count {unit}s, and work left."
    return ActionResult(why if unusable else None)


def best_run_banner(shown: RunInView) -> Node:
    """Offers to hold a live run against its project's best finished run.

    Loose runs may be unrelated, so none of them is the best.
    """
    run = shown.opened.run
    if not (shown.editable and run.growing) or run.project == DEFAULT_PROJECT:
        return None
    site = current_site()
    listing = site.catalog.listing(ids=site.catalog.ids_in(run.project))
    sweep = Sweep([it.named for it in listing if it.run and not it.run.growing], group_by=())
    if not (sweep.ranking and sweep.ranked):
        return None
    best, timeline = sweep.ranked[0].runs[0], shown.timeline
    axes = {"step": timeline.metrics, "energy": timeline.energy_j and best.figures["energy_j"]}
    page = site.url(f"compare?run={best.id}&run={run.id}")
    links = [html.A(f"Compare by {it}", href=f"{page}&x={it}") for it in axes if axes[it]]
    text = f"The project's best finished run by {sweep.ranking.label} is “{best.name}”."
    return banner(text, *links, style="calm job")
