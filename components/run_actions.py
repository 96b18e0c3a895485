"""Renaming and deleting a run, from its page or from the list."""

from contextlib import suppress

from dash import html

from wattline.components.actions import ActionResult, Form, action
from wattline.components.widgets import (
    Node,
    action_button,
    button,
    dialog,
    form,
    labelled,
    text_input,
)
from wattline.server.access import edit_run
from wattline.server.site import current_site
from wattline.store.errors import StoreError
from wattline.store.run import MAX_NAME_CHARS


def rename_dialog(run_id: str, name: str) -> Node:
    field = labelled("Name", text_input("name", name, required=True, maxLength=MAX_NAME_CHARS))
    body = form("rename", [field, button("Rename", "primary")], "stack", run=run_id)
    return dialog("rename", "Rename the run", [body])


def undo_banner(run_id: str) -> Node:
    with suppress(StoreError):
        run = current_site().library.runs.get(run_id, deleted_too=True)
        if run.deleted_at:
            text = html.Span(f"Deleted “{run.name}”. Its files are kept for a week.")
            return html.Div(
                [text, action_button("restore", "Undo", run=run_id)], className="banner calm"
            )
    return None


@action("rename")
def _rename(submitted: Form) -> ActionResult:
    with edit_run(submitted.text("run")) as run:
        run.name = submitted.text("name")
    return ActionResult()


@action("delete")
def _delete(submitted: Form) -> ActionResult:
    site, run_id = current_site(), submitted.text("run")
    site.library.runs.set_deleted(run_id, True)
    if submitted.text("leave"):
        return ActionResult(go=site.url(f"?deleted={run_id}"))
    return ActionResult(view={"deleted": run_id, "run": None})


@action("restore")
def _restore(submitted: Form) -> ActionResult:
    current_site().library.runs.set_deleted(submitted.text("run"), False)
    return ActionResult(
        "The run is back.", reload=bool(submitted.text("reload")), view={"deleted": None}
    )
