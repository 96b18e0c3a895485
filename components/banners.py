"""The warnings at the top of a run's page, each with the control that resolves it."""

from dash import html

from wattline.analysis.alignment import Placement
from wattline.analysis.warnings import data_warnings
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.view import view_link
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, action_button, link
from wattline.server.access import edit_run

MAX_LISTED = 20


def banners(shown: RunInView) -> list[Node]:
    timeline = shown.timeline
    loose = [placement for placement in timeline.alignment.placements if placement.loose]
    found = []
    if loose and timeline.alignment.unit != "steps" and not timeline.adjustments.one_run:
        found.append(_alignment_banner(shown, loose))
    if warnings := data_warnings(timeline):
        text: Node = html.Span(warnings[0])
        if len(warnings) > 1:
            first = html.Summary([warnings[0], html.B(f" and {len(warnings) - 1:,} more")])
            text = html.Details([first, html.Ul([html.Li(w) for w in warnings[1:MAX_LISTED]])])
        found.append(html.Div([text, _files_tab_link("Review files")], className="banner"))
    return found


def _files_tab_link(label: str) -> Node:
    return link(label, view_link(tab="files", page=None))


def _alignment_banner(shown: RunInView, loose: list[Placement]) -> Node:
    text = " ".join(placement.text for placement in loose[:2])
    if len(loose) > 2:
        text += f" The same holds for {len(loose) - 2:,} more files."
    controls = []
    if shifted := next((placement for placement in loose if placement.zone_shift_s), None):
        hours = f"{(shifted.zone_shift_s or 0) / 3600:+g} h"
        text += f" They look a time zone apart ({hours})."
        fields = {
            "run": shown.run_id,
            "file": shifted.source.name,
            "offset_s": shifted.zone_offset_s,
        }
        controls.append(action_button("offset", f"Shift by {hours}", "primary", **fields))
    controls += [
        action_button("one-run", "They are one run", run=shown.run_id, confirmed="1"),
        _files_tab_link("Set an offset"),
    ]
    return html.Div([html.Span(text), *(controls if shown.editable else [])], className="banner")


@action("offset")
def _set_offset(form: Form) -> ActionResult:
    with edit_run(form.text("run")) as run:
        run.file(form.text("file")).offset_s = form.number("offset_s")
    return ActionResult()


@action("one-run")
def _confirm(form: Form) -> ActionResult:
    with edit_run(form.text("run")) as run:
        run.one_run = bool(form.text("confirmed"))
    return ActionResult()
