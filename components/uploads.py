"""Adding runs: the empty page, its simulated examples, and what assets/upload.js shows."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from dash import html

from wattline.components.actions import ActionResult, Form, action
from wattline.components.widgets import (
    Node,
    action_button,
    button,
    dialog,
    field,
    hint,
    native,
    slot,
)
from wattline.server.site import current_site
from wattline.store.examples.run import example_files
from wattline.store.examples.sweep import FOLDER, example_sweep
from wattline.store.runs.stored_run import EXAMPLES_PROJECT, StoredRun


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
    parts = [
        html.H2("Drop a run's logs here"),
        html.P(
            "GPU logs (nvidia-smi, dmon, DCGM, a power CSV) and training logs (console output, "
            "CSV, JSON Lines, TensorBoard). A folder of runs becomes a project."
        ),
        html.Div(buttons, className="actions"),
        hint("No GPU log yet? Run ", html.Code("wattline record -- python train.py")),
    ]
    return html.Div(parts, className="dropzone")


def _store(name: str, contents: Mapping[str, bytes]) -> StoredRun:
    with tempfile.TemporaryDirectory() as folder:
        files = {path: Path(folder, path) for path in contents}
        for path, content in contents.items():
            files[path].write_bytes(content)
        # Opening an example again must not double its seeds.
        runs = current_site().library.runs
        run = runs.create(name, files, f"example:{name}", project=EXAMPLES_PROJECT)
    if run.deleted_at:
        runs.set_deleted(run.id, False)
    return run


@action("example")
def _open_example(_form: Form) -> ActionResult:
    return ActionResult(go=current_site().url(f"runs/{_store('Example', example_files()).id}"))


@action("example-sweep")
def _open_example_sweep(_form: Form) -> ActionResult:
    for name, files in example_sweep().items():
        _store(name, files)
    return ActionResult(go=current_site().project_url(EXAMPLES_PROJECT, q=f"{FOLDER}/"))


def upload_panel() -> Node:
    """Returns the hidden file pickers, the progress bar and the question about a folder."""
    picker = {"type": "file", "hidden": True}
    files = native("input", picker | {"id": "pick-files", "multiple": True})
    folder = native("input", picker | {"id": "pick-folder", "webkitdirectory": ""})
    progress = native("progress", {"id": "upload-bar", "max": 1, "aria-labelledby": "upload-text"})
    body = [slot("upload-text", role="status"), progress, button("Cancel", data_command="cancel")]
    return html.Div([files, folder, slot("upload", "upload card", body), _drop_dialog()])


def _drop_dialog() -> Node:
    """Returns the dialog that shows which runs a dropped folder's files form."""
    example = "{model}/gpu-{seed}.csv\n{model}/train-{seed}.log"
    templates = {"name": "layout", "rows": 3, "placeholder": example, "spellCheck": False}
    explained = hint(
        "One template a line, from inside the folder. {key} matches part of a name and becomes a "
        "setting, and * matches anything. Files with the same settings are one run."
    )
    box = html.Label([html.Span("Layout"), native("textarea", templates)], className="field")
    layout = [html.Summary("Change which files make a run"), box, explained]
    interval = field("Seconds between readings", "interval_s", kind="number", min=0)
    untimed = hint("These GPU logs have no times, so they give no energy without it.")
    answers = [
        button("Open as many runs", "primary", data_answer="many"),
        button("Add to that project", data_answer="same"),
        button("Open as one run", data_answer="one"),
    ]
    body = [
        slot("drop-summary", role="status"),
        slot("drop-runs", "found-runs"),
        html.Details(layout, id="drop-layout"),
        slot("drop-interval", "", [interval, untimed]),
        field("Project", "project"),
        slot("drop-question", "banner"),
        html.Div(answers, className="actions"),
    ]
    return dialog("many-runs", "This looks like many runs", body)
