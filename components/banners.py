"""What a run's page says at its top, with controls: warnings, the job, and its forecast."""

from collections.abc import Iterator

from dash import html

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.clocks.moments import Moment, can_shift
from wattline.analysis.findings.warnings import alignment_warnings, data_warnings
from wattline.analysis.forecast import forecast
from wattline.analysis.timeline.job_text import describe_job, job_scope, whole_log
from wattline.analysis.units import counted, format_shift
from wattline.components import widgets
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.view import FILES_TAB, view_link
from wattline.components.run_changes import ask_if_anothers
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, action_button, attrs, banner, field, hint, link, tile
from wattline.reports.figures import forecast_figures
from wattline.reports.sweep import Sweep
from wattline.server.access import LIVE_ID, edit_run
from wattline.server.site import current_site
from wattline.store.errors import StoreError
from wattline.store.folders.found import listed_names, run_names
from wattline.store.incoming.splitting import split_run
from wattline.store.runs.stored_run import DEFAULT_PROJECT

MAX_LISTED = 20
MAX_ZONE_BANNERS = 2  # the other logs usually follow the first that is shifted
JOB_VIEW = {"from": None, "to": None, "last": None, "gpu": None, "whole": None}
UNITS = {"step": "Steps", "epoch": "Epochs"}
MAX_LENGTH = 1e15


def banners(shown: RunInView) -> list[Node]:
    found = [_status_banner(shown), *_alignment_banners(shown), _data_banner(shown)]
    return [*filter(None, [*found, _job_banner(shown), best_run_banner(shown)])]


def _status_banner(shown: RunInView) -> Node:
    status = shown.timeline.status()
    unfinished = status.cut_off or (status.state == "running" and shown.offline)
    if shown.run_id == LIVE_ID or not (unfinished or status.state in ("failed", "silent")):
        return None
    finish = action_button("finish", "Finish the run", run=shown.run_id)
    controls = [finish] if shown.editable and status.state == "silent" else []
    return banner(status.explanation, *controls, style="alarm" * (status.state == "failed"))


def _data_banner(shown: RunInView) -> Node:
    if not (warnings := data_warnings(shown.timeline)):
        return None
    text: Node = warnings[0]
    if more := [html.Li(it) for it in warnings[1 : None if shown.offline else MAX_LISTED]]:
        first = html.Summary([text, " ", html.B(counted(len(warnings) - 1, "more warning"))])
        text = html.Details([first, html.Ul(more)], open=shown.offline)
    return banner(text, link("Review files", FILES_TAB))


def _alignment_banners(shown: RunInView) -> Iterator[Node]:
    """Asks about files that look shifted by a time zone, are not aligned, or are many runs."""
    alignment, confirmed = shown.timeline.alignment, shown.timeline.adjustments.one_run
    if shown.offline:
        yield from map(banner, alignment_warnings(shown.timeline))
        return
    zoned = [it for it in alignment.placements if it.zone and not (it.loose and confirmed)]
    yield from (_zone_banner(shown, placement) for placement in zoned[:MAX_ZONE_BANNERS])
    loose = [it for it in alignment.placements if it.loose and not it.zone]
    loose = [] if confirmed or alignment.unit == "steps" else loose
    texts = [placement.text for placement in loose[:2]]
    controls: list[Node] = []
    if len(loose) > 2:
        texts.append(f"The same holds for {len(loose) - 2:,} more files.")
    if len(names := _runs_within(shown)) > 1:
        texts.append(f"These files look like {listed_names(names)}. The figures here mix them.")
        label = f"Split into {len(names):,} runs"
        controls.append(action_button("split-run", label, "primary", run=shown.run_id))
    if loose:
        controls.append(action_button("one-run", "They are one run", run=shown.run_id, confirmed=1))
    else:
        controls.append(action_button("keep-whole", "Keep as one", run=shown.run_id))
    if any(can_shift(alignment, placement) for placement in loose):
        controls.append(link("Set an offset", FILES_TAB))
    if texts:
        yield banner(" ".join(texts), *controls * shown.editable)


def _zone_banner(shown: RunInView, placement: Placement) -> Node:
    zone = placement.zone
    assert zone is not None

    def shift(label: str, shift_s: float, style: str = "") -> Node:
        fields = {"run": shown.run_id, "file": placement.source.name}
        return action_button("offset", label, style, shift=format_shift(shift_s), **fields)

    if zone.applied:
        controls = [shift("Keep the shift", zone.shifts_s[0], "primary")]
    else:
        style = "primary" if len(zone.shifts_s) == 1 else ""
        controls = [shift(f"Shift by {format_shift(s)}", s, style) for s in zone.shifts_s]
    if zone.stamped_s is not None:
        controls.append(shift("Use its own times", zone.stamped_s))
    text = f"{zone.text} Until you choose, it is only laid beside the others."
    controls.append(link("Set an offset", FILES_TAB))
    return banner(text if placement.loose else zone.text, *controls * shown.editable)


@action("one-run")
def _confirm(form: Form) -> None:
    with edit_run(form.text("run")) as run:
        run.one_run = bool(form.text("confirmed"))
        run.kept_whole |= run.one_run


def _runs_within(shown: RunInView) -> list[str]:
    """Returns the names of the runs into which the owner could split these files."""
    run = shown.opened.run
    if not shown.editable or run.kept_whole or run.growing:
        return []
    paths = {file.path: current_site().library.runs.path(run.id, file) for file in run.present}
    return run_names(shown.timeline, paths)


@action("split-run")
def _split(form: Form) -> ActionResult:
    site, run_id = current_site(), form.text("run")
    name = site.library.runs.get(run_id).name
    parts = split_run(site.library.runs, run_id)
    text = f"Split “{name}” into {len(parts):,} runs."
    change_id = site.changes.make(text, {}, undo={run_id: {"deleted": False}})
    project = site.library.runs.get(parts[0]).project
    return ActionResult(go=site.project_url(project, undo=change_id))


@action("keep-whole")
def _keep_whole(form: Form) -> None:
    with edit_run(form.text("run")) as run:
        run.kept_whole = True


@action("finish")
def _finish(form: Form) -> ActionResult:
    ask_if_anothers(form, current_site().catalog.listing(0, [form.text("run")]), "Finish")
    current_site().library.runs.set_growing(form.text("run"), False)
    return ActionResult("The run is closed. It reopens if more data arrives.", reload=True)


def _job_banner(shown: RunInView) -> Node:
    """Returns a banner, unless the job is all that the logs hold."""
    if shown.offline:
        return (about := describe_job(shown.timeline)) and banner(about, style="calm")
    # It describes the stored job, so ticking a GPU does not change it or move the page.
    timeline = RunInView.open(shown.run_id, None).timeline if shown.view.gpus else shown.timeline
    if not (timeline.job and (timeline.narrowed or timeline.span_chosen)):
        return None
    title = html.B(f"The job: {job_scope(timeline)}. ")
    text = [title, f"{timeline.job.basis} The whole log has {whole_log(timeline)}."]
    first, last = timeline.extent
    gpus = [gpu.id for gpu in timeline.all_gpus if not gpu.repeats]
    more_gpus = len(gpus) > len(timeline.gpus)
    ticked = {"gpu": gpus, "whole": 1} if more_gpus else {"gpu": None}
    everything = view_link(x="elapsed", from_=first, to=last, **ticked)
    controls: list[Node] = [link("Show the job", view_link(**JOB_VIEW), className="when-zoomed")]
    if more_gpus or timeline.span != (first, last):
        controls.insert(0, link("Show the whole log", everything))
    if shown.editable:
        controls.append(set_job_button(shown))
        if timeline.span_chosen or timeline.adjustments.gpus:
            controls.append(action_button("unset-job", "Undo my choice", run=shown.run_id))
    return banner(text, *controls, style="calm job")


def set_job_button(shown: RunInView) -> Node:
    return action_button("set-job", "Set the job from this view", run=shown.run_id)


@action("set-job")
def _set_job(form: Form) -> ActionResult:
    shown = RunInView.open(form.text("run"), form.text("query"))
    timeline = shown.timeline
    if shown.window and not timeline.timed:
        raise StoreError("These files have no clock, so the job cannot be given a span.")
    if shown.window is None and not shown.view.gpus:
        raise StoreError("First drag over the job's time in the chart, or tick its GPUs.")
    with edit_run(shown.run_id) as run:
        if shown.window:
            first, last = timeline.groups[0].extent
            if shown.window[0] >= last or shown.window[1] <= first:
                raise StoreError("The range in view is outside the logs.")
            run.job_start, run.job_end = (Moment.of(timeline.alignment, at) for at in shown.window)
        # GPUs that differ between attempts are left to the guess, unless the user ticked them.
        steady = all(gpu.absences == timeline.waits for gpu in timeline.gpus)
        if len(timeline.all_gpus) > 1 and (shown.view.gpus or steady):
            run.gpus = [gpu.id for gpu in timeline.gpus]
    return ActionResult("The run's figures are now this job's, everywhere.", view=JOB_VIEW)


@action("unset-job")
def _unset_job(form: Form) -> ActionResult:
    with edit_run(form.text("run")) as run:
        run.job_start = run.job_end = run.gpus = None
    return ActionResult("The job is worked out from the files again.", view=JOB_VIEW)


def forecast_tiles(shown: RunInView) -> list[Node]:
    if not (found := forecast(shown.timeline)):
        return []
    (label, share, length), *others = forecast_figures(found, shown.tariff)
    bar = html.Progress(value=f"{found.fraction:.4f}", max="1", **attrs(aria_label=label))
    change = widgets.button("Change", "link", data_open="length") if shown.editable else None
    return [tile(label, [share, bar], [length, ". ", change]), *(tile(*it) for it in others)]


def length_dialog(shown: RunInView) -> Node:
    count, unit = shown.opened.run.length or (None, "step")
    length = field("The whole job has", "count", count, kind="number", min=0)
    row = html.Div([length, field("Unit", "unit", unit, options=UNITS)], className="fields")
    about = hint("The forecast runs to this length. Leave it empty to take the log's own.")
    title = "Set the job's length"
    return widgets.form_dialog("length", title, [row, about], "Save", run=shown.run_id)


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
