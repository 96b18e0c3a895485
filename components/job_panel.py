"""Says what the job was taken to be and why, and lets the owner set it."""

from dash import html

from wattline.analysis.clocks.moments import Moment
from wattline.analysis.timeline.job_text import job_scope, whole_log
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.view import view_link
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, action_button, banner, link
from wattline.server.access import edit_run
from wattline.store.errors import StoreError

JOB_VIEW = {"from": None, "to": None, "last": None, "gpu": None, "whole": None}


def job_banner(shown: RunInView) -> Node:
    """Returns a banner, unless the job is all that the logs hold."""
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
