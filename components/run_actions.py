"""Adding, renaming and deleting runs: the buttons and dialogs, and what they do."""

import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlencode

from dash import html

from wattline.analysis.units import format_duration
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.view import Query
from wattline.components.widgets import (
    Node,
    action_button,
    button,
    dialog,
    form,
    hint,
    labelled,
    table,
    text_input,
)
from wattline.server.access import edit_run
from wattline.server.site import current_site
from wattline.store.documents import UNDO_S
from wattline.store.examples.run import example_files
from wattline.store.examples.sweep import FOLDER, example_sweep
from wattline.store.runs.stored_run import MAX_NAME_CHARS, StoredRun


def rename_dialog(run_id: str, name: str) -> Node:
    field = labelled("Name", text_input("name", name, required=True, maxLength=MAX_NAME_CHARS))
    body = form("rename", [field, button("Rename", "primary")], "stack", run=run_id)
    return dialog("rename", "Rename the run", [body])


def undo_banner(run_id: str) -> Node:
    """Offers to undo the deletion of the run that the address names."""
    if listed := next((it for it in current_site().catalog.deleted() if it.id == run_id), None):
        text = html.Span(f"Deleted “{listed.name}”. Its files are kept for a week.")
        if listed.run and listed.run.split_into:
            text = html.Span(f"Split “{listed.name}” into {len(listed.run.split_into):,} runs.")
        undo = action_button("restore", "Undo", run=run_id)
        return html.Div([text, undo], className="banner calm pinned")
    return None


def deleted_runs() -> Node:
    """Lists every run that can still be brought back."""
    rows = [
        [
            listed.name,
            format_duration(max(round((listed.deleted_at or 0) + UNDO_S - time.time(), -2), 0)),
            action_button("restore", "Bring back", run=listed.id),
        ]
        for listed in current_site().catalog.deleted()
    ]
    header = ["Run", "Kept for another", html.Span("Actions", className="unseen")]
    summary = html.Summary(f"Deleted runs ({len(rows):,})")
    listing = html.Div(table("Deleted runs", header, rows, 2), className="card")
    return html.Details([summary, listing], className="deleted-runs") if rows else None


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
    ticked = [other for other in Query(submitted.text("query")).texts("run") if other != run_id]
    return ActionResult(view={"deleted": run_id, "run": ticked})


@action("restore")
def _restore(submitted: Form) -> ActionResult:
    current_site().library.runs.set_deleted(submitted.text("run"), False)
    return ActionResult(
        "The run is back.", reload=bool(submitted.text("reload")), view={"deleted": None}
    )


def upload_buttons() -> list[Node]:
    return [
        button("Add folder", data_command="pick-folder"),
        button("Upload logs", "primary", data_command="pick-files"),
    ]


def empty_page() -> Node:
    buttons = [
        button("Choose files", "primary", data_command="pick-files"),
        button("Choose a folder", data_command="pick-folder"),
        action_button("example", "Open a simulated example"),
        action_button("example-sweep", "Open a simulated sweep"),
    ]
    return html.Div(
        [
            html.H2("Drop a run's logs here"),
            html.P(
                "GPU logs (nvidia-smi, dmon, DCGM, a power CSV) and training logs (console output, "
                "CSV, JSON Lines, TensorBoard). Files dropped together become one run."
            ),
            html.Div(buttons, className="actions"),
            hint(
                "No GPU log yet? Start the job with ",
                html.Code("wattline record -- python train.py"),
            ),
        ],
        className="dropzone",
    )


def _store(name: str, contents: Mapping[str, bytes]) -> StoredRun:
    with tempfile.TemporaryDirectory() as folder:
        files = {path: Path(folder, path) for path in contents}
        for path, content in contents.items():
            files[path].write_bytes(content)
        return current_site().library.runs.create(name, files)


@action("example")
def _open_example(_form: Form) -> ActionResult:
    return ActionResult(go=current_site().url(f"runs/{_store('Example', example_files()).id}"))


@action("example-sweep")
def _open_example_sweep(_form: Form) -> ActionResult:
    for name, files in example_sweep().items():
        _store(name, files)
    return ActionResult(go=current_site().url("?" + urlencode({"q": f"{FOLDER}/"})))
