"""Adding runs: the upload buttons, the empty page and its simulated examples."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from dash import html

from wattline.components.actions import ActionResult, Form, action
from wattline.components.widgets import Node, action_button, button, hint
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
