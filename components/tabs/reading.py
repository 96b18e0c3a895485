"""The form in which the user says how a file is read, shown beside the file's first rows."""

from dataclasses import replace
from typing import Any

from dash import html

from wattline.analysis.files.source import Source
from wattline.components.actions import ActionResult, Form, action
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import (
    Node,
    action_button,
    button,
    checklist,
    form,
    hint,
    labelled,
    menu,
    select,
    table,
    text_input,
)
from wattline.data_loaders.choices import COLUMN_ROLES, NO_COLUMN, UNITS, Choices
from wattline.data_loaders.preview import Preview
from wattline.server.access import edit_run
from wattline.store.errors import StoreError
from wattline.store.runs.stored_run import RunFile

DATE_ORDERS = {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}
PATTERN_EXAMPLE = r"step (?P<step>\d+) loss (?P<loss>\S+)"
PREVIEW_ROWS, PREVIEW_COLUMNS, CELL_CHARS = 5, 24, 200


def reading_form(shown: RunInView, source: Source, file: RunFile) -> Node:
    preview, choices = source.preview or Preview(), file.choices.for_parsing()
    fields = _column_fields(preview, choices) if preview.columns else []
    if (source.parsed.gpus and not source.parsed.timed) or choices.interval_s:
        interval = text_input("interval_s", choices.interval_s, "number", min=0)
        fields.insert(0, labelled("Seconds between samples", interval))
    fields.append(_picker("date_order", "Dates", DATE_ORDERS, preview, choices))
    explanation = None
    if not preview.columns:
        pattern = text_input("pattern", choices.pattern, placeholder=PATTERN_EXAMPLE)
        fields.insert(0, labelled("Pattern for a line", pattern, "wide"))
        explanation = hint(
            "Each named group is a metric, except time, step, epoch, rank and split."
        )
    where = {"run": shown.run_id, "file": file.path}
    body = [html.Div(fields, className="fields"), explanation, button("Read again", "primary")]
    parts = [_rows(preview), form("choices", body, "stack", **where)]
    if choices != Choices():
        parts.append(action_button("choices", "Go back to what was detected", "quiet", **where))
    failed = source.error and (preview.rows or choices != Choices())
    unsure = bool(failed or (source.parsed.gpus and not source.parsed.timed))
    title = "Change how it is read" if choices == Choices() else "Read by your choices: change them"
    return html.Details([html.Summary(title), *parts], open=unsure, className="reading")


def _rows(preview: Preview) -> Node:
    rows = [
        [cell[:CELL_CHARS] for cell in row[:PREVIEW_COLUMNS]] for row in preview.rows[:PREVIEW_ROWS]
    ]
    if not preview.columns:
        return html.Pre("\n".join(" ".join(row) for row in rows), tabIndex=0) if rows else None
    return table("First rows", preview.columns[:PREVIEW_COLUMNS], rows, PREVIEW_COLUMNS)


def _picker(
    key: str, label: str, options: dict[str, str], preview: Preview, choices: Choices
) -> Node:
    # Once the user has chosen, the preview tells of that choice and not of what was detected.
    detected = None if getattr(choices, key) else preview.detected.get(key)
    automatic = f"Detected: {options.get(detected, detected)}" if detected else "Automatic"
    return labelled(label, select(key, {"": automatic} | options, getattr(choices, key) or ""))


def _column_fields(preview: Preview, choices: Choices) -> list[Node]:
    columns = {name: name for name in preview.columns}
    fields = []
    for role in COLUMN_ROLES:
        label = "GPU" if role == "gpu" else role.capitalize()
        fields.append(_picker(role, label, {NO_COLUMN: "No column"} | columns, preview, choices))
        if units := {unit: unit for unit in UNITS.get(f"{role}_unit", ())}:
            fields.append(_picker(f"{role}_unit", f"{label} unit", units, preview, choices))
    count = text_input(
        "gpu_count", choices.gpu_count, "number", min=1, step=1, placeholder="automatic"
    )
    metrics = [
        checklist("metrics", columns, choices.metrics or ()),
        hint("Tick none to detect them."),
    ]
    fields.append(labelled("GPUs, if their rows alternate", count))
    return [*fields, menu("Metric columns", metrics)]


@action("choices")
def _choose(submitted: Form) -> ActionResult:
    texts = (*COLUMN_ROLES, *UNITS, "date_order", "pattern")
    values: dict[str, Any] = {key: submitted.text(key) or None for key in texts}
    count = submitted.number("gpu_count")
    if count is not None and count != int(count):
        raise StoreError("The number of GPUs must be a whole number.")
    values |= {"interval_s": submitted.number("interval_s"), "gpu_count": count and int(count)}
    choices = Choices.from_json(values | {"metrics": submitted.texts("metrics") or None})
    with edit_run(submitted.text("run")) as run:
        file = run.file(submitted.text("file"))
        old = file.choices
        file.choices = replace(choices, mapping=old.mapping, plots=old.plots, series=old.series)
    return ActionResult(f"Reading {submitted.text('file')} again.", reload=True)
