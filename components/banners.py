"""The warnings at the top of a run's page, each with the control that resolves it."""

from dash import html

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.clocks.moments import can_shift
from wattline.analysis.findings.warnings import data_warnings
from wattline.analysis.job.status import find_status
from wattline.analysis.units import counted, format_shift
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.view import view_link
from wattline.components.forecast_panel import best_run_banner
from wattline.components.job_panel import job_banner
from wattline.components.run_in_view import RunInView
from wattline.components.status import banner, status_banner
from wattline.components.widgets import Node, action_button, link
from wattline.server.access import LIVE_ID, edit_run
from wattline.server.site import current_site
from wattline.store.folders.found import listed_names, run_names
from wattline.store.incoming.splitting import split_run

MAX_LISTED = 20
MAX_ZONE_BANNERS = 2  # the other logs usually follow the first that is shifted


def banners(shown: RunInView) -> list[Node]:
    timeline = shown.timeline
    placements = timeline.alignment.placements
    confirmed = timeline.adjustments.one_run
    zoned = [p for p in placements if p.zone and not (p.loose and confirmed)]
    status = status_banner(find_status(timeline.sources), shown.run_id, shown.editable)
    found = [status] if status and shown.run_id != LIVE_ID else []
    split = _split_offer(shown)
    found += [_zone_banner(shown, placement) for placement in zoned[:MAX_ZONE_BANNERS]]
    loose = [placement for placement in placements if placement.loose and not placement.zone]
    if loose and timeline.alignment.unit != "steps" and not confirmed:
        found.append(_alignment_banner(shown, loose, split))
    elif split:
        keep = action_button("keep-whole", "Keep as one", run=shown.run_id)
        found.insert(0, banner(split[0], [split[1], keep], shown.editable))
    if warnings := data_warnings(timeline):
        text: Node = html.Span(warnings[0])
        if len(warnings) > 1:
            first = html.Summary(
                [warnings[0], " ", html.B(counted(len(warnings) - 1, "more warning"))]
            )
            text = html.Details([first, html.Ul([html.Li(w) for w in warnings[1:MAX_LISTED]])])
        found.append(html.Div([text, _files_tab_link("Review files")], className="banner"))
    return found + job_banner(shown) + best_run_banner(shown)


def _files_tab_link(label: str) -> Node:
    return link(label, view_link(tab="files", page=None))


def _alignment_banner(
    shown: RunInView, loose: list[Placement], split: tuple[str, Node] | None
) -> Node:
    """Asks whether unaligned files are one run, and offers to split them if they look like many."""
    text = " ".join(placement.text for placement in loose[:2])
    if len(loose) > 2:
        text += f" The same holds for {len(loose) - 2:,} more files."
    controls = [action_button("one-run", "They are one run", run=shown.run_id, confirmed="1")]
    if split:
        text, controls = f"{text} {split[0]}", [*controls, split[1]]
    if any(can_shift(shown.timeline.alignment, placement) for placement in loose):
        controls.append(_files_tab_link("Set an offset"))
    return banner(text, controls, shown.editable)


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
    controls.append(_files_tab_link("Set an offset"))
    return banner(text if placement.loose else zone.text, controls, shown.editable)


@action("one-run")
def _confirm(form: Form) -> ActionResult:
    with edit_run(form.text("run")) as run:
        run.one_run = bool(form.text("confirmed"))
        run.kept_whole |= run.one_run
    return ActionResult()


def _split_offer(shown: RunInView) -> tuple[str, Node] | None:
    """Returns what the files look like, and the button that splits them."""
    library = current_site().library
    if not shown.editable or shown.run_id == LIVE_ID:
        return None
    run = shown.opened.run
    if run.kept_whole or run.growing:
        return None
    paths = {file.path: library.runs.path(run.id, file) for file in run.present}
    if len(names := run_names(shown.timeline, paths)) < 2:
        return None
    text = f"These files look like {listed_names(names)}. The figures here mix them."
    return text, action_button(
        "split-run", f"Split into {len(names):,} runs", "primary", run=run.id
    )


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
def _keep_whole(form: Form) -> ActionResult:
    with edit_run(form.text("run")) as run:
        run.kept_whole = True
    return ActionResult()
