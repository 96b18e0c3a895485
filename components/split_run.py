"""The offer to split a run whose files look like many runs."""

from urllib.parse import quote

from wattline.components.actions import ActionResult, Form, action
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, action_button
from wattline.server.access import LIVE_ID, edit_run
from wattline.server.site import current_site
from wattline.store.folders.advice import listed_names, run_names
from wattline.store.incoming.splitting import split_run


def split_offer(shown: RunInView) -> tuple[str, Node] | None:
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
    split_run(site.library.runs, run_id)
    return ActionResult(go=site.url(f"?q={quote(name + '/')}&deleted={run_id}"))


@action("keep-whole")
def _keep_whole(form: Form) -> ActionResult:
    with edit_run(form.text("run")) as run:
        run.kept_whole = True
    return ActionResult()
