"""The warnings at the top of a run's page, each with the control that resolves it."""

from collections.abc import Iterator

from dash import html

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.clocks.moments import can_shift
from wattline.analysis.findings.warnings import alignment_warnings, data_warnings
from wattline.analysis.job.status import find_status
from wattline.analysis.units import counted, format_shift
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.view import FILES_TAB
from wattline.components.forecast_panel import best_run_banner
from wattline.components.job_panel import job_banner
from wattline.components.run_changes import ask_if_anothers
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, action_button, banner, link
from wattline.server.access import LIVE_ID, edit_run
from wattline.server.site import current_site
from wattline.store.folders.found import listed_names, run_names
from wattline.store.incoming.splitting import split_run

MAX_LISTED = 20
MAX_ZONE_BANNERS = 2  # the other logs usually follow the first that is shifted


def banners(shown: RunInView) -> list[Node]:
    found = [_status_banner(shown), *_alignment_banners(shown), _data_banner(shown)]
    return [*filter(None, [*found, job_banner(shown), best_run_banner(shown)])]


def _status_banner(shown: RunInView) -> Node:
    status = find_status(shown.timeline.sources)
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
    return ActionResult(
        go=site.project_url(site.library.runs.get(parts[0]).project, undo=change_id)
    )


@action("keep-whole")
def _keep_whole(form: Form) -> None:
    with edit_run(form.text("run")) as run:
        run.kept_whole = True


@action("finish")
def _finish(form: Form) -> ActionResult:
    ask_if_anothers(form, current_site().catalog.listing(0, [form.text("run")]), "Finish")
    current_site().library.runs.set_growing(form.text("run"), False)
    return ActionResult("The run is closed. It reopens if more data arrives.", reload=True)
