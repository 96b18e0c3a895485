"""The Files tab: what each file is, what was skipped or assumed, and how to read it otherwise."""

import time
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from dash import html

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.files.source import Source
from wattline.analysis.units import counted
from wattline.components.actions import ActionResult, Form, action
from wattline.components.offsets import offset_control
from wattline.components.reading_marks import UNCHECKED, card_link
from wattline.components.run_in_view import RunInView
from wattline.components.tabs.log import log_link
from wattline.components.widgets import (
    Node,
    action_button,
    badge,
    button,
    checklist,
    field,
    form,
    head,
    hint,
    labelled,
    link,
    menu,
    select,
    table,
)
from wattline.data_loaders.choices import COLUMN_ROLES, NO_COLUMN, UNITS, Choices
from wattline.data_loaders.preview import Preview
from wattline.data_loaders.tables import SourceNote
from wattline.server.access import edit_run
from wattline.server.site import current_site
from wattline.store.errors import StoreError
from wattline.store.runs.stored_run import RunFile

PAGE_FILES = 8
NOTE_STYLES = {"skipped": "caution", "assumed": "", "warning": "caution"}
DATE_ORDERS = {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}
EXAMPLE = r"step (?P<step>\d+) loss (?P<loss>\S+)"
PREVIEW_ROWS, PREVIEW_COLUMNS, CELL_CHARS = 5, 24, 200


def files_tab(shown: RunInView) -> list[Node]:
    run = shown.opened.run
    sources = sorted(shown.timeline.sources, key=lambda source: not source.error)
    attachments = run.attachments if shown.has_text else []
    page, pager = shown.page([*sources, *attachments], PAGE_FILES)
    parts = [_file(shown, it) if isinstance(it, Source) else _kept(shown, it) for it in page]
    if not sources:
        parts.append(hint("This run has no files yet. Drop its logs here."))
    if shown.editable and run.one_run:
        undo = action_button("one-run", "Undo", run=run.id, confirmed="")
        parts.append(_aside("You confirmed that these files are one run.", undo))
    for file in (it for it in run.files if it.removed_at and shown.editable):
        undo = action_button("remove-file", "Undo", run=run.id, file=file.path, undo="1")
        parts.append(_aside(f"{file.path} was removed, and is kept for a week.", undo))
    return [*parts, pager]


def _aside(text: str, control: Node) -> Node:
    return html.Div([html.Span(text, className="muted"), control], className="file between")


def _kept(shown: RunInView, file: RunFile) -> Node:
    return _aside(f"{file.path} is kept, but not read.", _download(shown, file.path))


def _download(shown: RunInView, path: str) -> Node:
    href = current_site().url(f"api/runs/{shown.run_id}/files/{quote(path)}")
    return html.A("Download", href=href, className="button")


def _file(shown: RunInView, source: Source) -> Node:
    name, info, reading = source.name, source.parsed.info, source.parsed.reading
    title = [html.H3(name), badge("Not read", "alarm") if source.error else badge(info.format)]
    if reading and reading.status == "unchecked":
        title.append(badge("Reading unchecked", "caution", UNCHECKED))
    if skipped := info.skipped_lines:
        title.append(badge(f"{counted(skipped, 'line')} skipped", "caution"))
    controls: list[Node] = []
    if shown.has_text:
        controls = [reading and link("How it is read", card_link(name), className="button")]
        controls += [link("Show text", log_link(name), className="button"), _download(shown, name)]
    if shown.editable:
        controls.append(action_button("remove-file", "Remove", run=shown.run_id, file=name))
    notes = html.Ul(list(map(_note, info.notes.values())), className="notes")
    parts = [head(title, controls), html.P(source.error) if source.error else None, notes]
    for placement in (it for it in shown.timeline.alignment.placements[1:] if it.source is source):
        parts += _alignment(shown, placement)
    if shown.editable:
        parts.append(_choices_form(shown, source, shown.opened.run.file(name)))
    return html.Section(parts, className="file")


def _note(note: SourceNote) -> Node:
    where = ""
    if note.first_lines:
        lines = ", ".join(f"{line:,}" for line in note.first_lines)
        more = note.count - len(note.first_lines)
        where = f" Line{'s' * (len(note.first_lines) > 1)} {lines}"
        where += f" and {more:,} more." if more > 0 else "."
    label = badge(note.kind.capitalize(), NOTE_STYLES[note.kind])
    return html.Li([label, " ", note.text, html.Span(where, className="muted")])


def _alignment(shown: RunInView, placement: Placement) -> list[Node]:
    anchor = shown.timeline.alignment.placements[0].source.name
    text = placement.text
    if placement.mode == "clock":
        text = f"Aligned with {anchor} by clock. {text}"
    if placement.zone:
        text = f"{text} {placement.zone.text}"
    return [html.P(text), *offset_control(shown, placement)]


@action("remove-file")
def _remove(submitted: Form) -> ActionResult:
    with edit_run(submitted.text("run")) as run:
        file = run.file(submitted.text("file"))
        file.removed_at = None if submitted.text("undo") else time.time()
    return ActionResult(reload=True)


def _choices_form(shown: RunInView, source: Source, file: RunFile) -> Node:
    preview, choices = source.preview or Preview(), file.choices.for_parsing()
    fields = _column_fields(preview, choices) if preview.columns else []
    untimed = bool(source.parsed.gpus and not source.parsed.timed)
    if untimed or choices.interval_s:
        label = "Seconds between samples"
        fields.insert(0, field(label, "interval_s", choices.interval_s, kind="number", min=0))
    fields.append(_picker("date_order", "Dates", DATE_ORDERS, preview, choices))
    about = None
    if not preview.columns:
        box = field("Pattern for a line", "pattern", choices.pattern, "wide", placeholder=EXAMPLE)
        fields.insert(0, box)
        about = hint("Each named group is a metric, except time, step, epoch, rank and split.")
    where = {"run": shown.run_id, "file": file.path}
    body = [html.Div(fields, className="fields"), about, button("Read again", "primary")]
    parts = [_rows(preview), form("choices", body, "stack", **where)]
    if choices != Choices():
        parts.append(action_button("choices", "Go back to what was detected", "quiet", **where))
    failed = source.error and (preview.rows or choices != Choices())
    unsure = bool(failed or untimed)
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
    whole = {"kind": "number", "min": 1, "step": 1, "placeholder": "automatic"}
    count = field("GPUs, if their rows alternate", "gpu_count", choices.gpu_count, "", **whole)
    metrics = checklist("metrics", columns, choices.metrics or ())
    return [*fields, count, menu("Metric columns", [metrics, hint("Tick none to detect them.")])]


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
