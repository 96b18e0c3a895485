"""The Files tab: what each file is, what was skipped or assumed, and how to read it otherwise."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

import numpy as np
from dash import html

from wattline.analysis.clocks.alignment import Alignment, Placement
from wattline.analysis.clocks.links import MAX_CONTINUATION_GAP_S, clock_shifts
from wattline.analysis.clocks.moments import can_shift, current_shift_s, offset_for
from wattline.analysis.files.source import Source
from wattline.analysis.units import counted, format_duration, format_shift
from wattline.components.actions import ActionResult, Form, action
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
    link,
    menu,
    table,
)
from wattline.data_loaders.choices import COLUMN_ROLES, NO_COLUMN, UNITS, Choices
from wattline.data_loaders.preview import Preview
from wattline.data_loaders.stamps import DAY_S
from wattline.data_loaders.tables import SourceNote
from wattline.data_loaders.time_units import SECONDS_IN
from wattline.server.access import edit_run, open_run
from wattline.server.site import current_site
from wattline.store.errors import StoreError
from wattline.store.runs.stored_run import RunFile

PAGE_FILES = 8
NOTE_STYLES = {"skipped": "caution", "assumed": "", "warning": "caution"}
DATE_ORDERS = {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}
EXAMPLE = r"step (?P<step>\d+) loss (?P<loss>\S+)"
PREVIEW_ROWS, PREVIEW_COLUMNS, CELL_CHARS = 5, 24, 200
UNITS_S = SECONDS_IN | dict.fromkeys(("d", "day", "days"), DAY_S)
NUMBER = r"\d{1,12}(?:\.\d*)?|\.\d+"
PART = re.compile(rf"({NUMBER})({'|'.join(UNITS_S)})(?![a-z])", re.ASCII)
COLONS = re.compile(r"(\d{1,6})[:h]([0-5]\d)(?::([0-5]\d(?:\.\d*)?))?h?", re.ASCII)
THOUSANDS = re.compile(r"(?:(?<=[1-9])|(?<=\d0)),(?=\d{3}(?!\d))")  # any other comma is decimal
CLOCK_FORMATS = {"no_year": "%b %d, %H:%M:%S", "no_date": "%H:%M:%S"}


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
    return [html.P(text), *_offset_control(shown, placement)]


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
    return field(label, key, getattr(choices, key) or "", options={"": automatic} | options)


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
    choices = Choices.from_json(values | {"metrics": list(submitted.texts("metrics")) or None})
    with edit_run(submitted.text("run")) as run:
        file = run.file(submitted.text("file"))
        old = file.choices
        file.choices = replace(choices, mapping=old.mapping, plots=old.plots, series=old.series)
    return ActionResult(f"Reading {submitted.text('file')} again.", reload=True)


def _offset_control(shown: RunInView, placement: Placement) -> list[Node]:
    alignment, source = shown.timeline.alignment, placement.source
    if not (shown.editable and can_shift(alignment, placement)):
        return []
    anchor = alignment.placements[0].source
    shift = format_shift(current_shift_s(alignment, placement))
    value = shift if placement.mode == "manual" else None
    label = "Shift its clock by"
    if not clock_shifts(source, anchor):
        label = f"Start it this long after {anchor.name}"
    box = field(label, "shift", value, placeholder="such as +8 h or -12 s")
    fields = [box, button("Set offset")]
    about = f"{_start(source)}, and {_start(anchor)}. With no offset, Wattline aligns them itself."
    return [hint(about), form("offset", fields, "fields", run=shown.run_id, file=source.name)]


def _start(source: Source) -> str:
    """Say when a file starts, on its own clock."""
    info, start_s = source.parsed.info, source.span_s[0]
    if info.clock == "relative":
        return f"{source.name} starts at {start_s:,.6g} s on a clock of its own"
    ahead_s = (info.utc_offset_s or 0) if info.clock == "utc" else 0
    wall = datetime.fromtimestamp(0, UTC) + timedelta(seconds=start_s + ahead_s)
    text = wall.strftime(CLOCK_FORMATS.get(info.clock, "%Y-%m-%d %H:%M:%S"))
    if info.clock == "utc":
        text += f" UTC{format_shift(ahead_s)}" if ahead_s else " UTC"
    return f"{source.name} starts at {text}"


def parse_shift(typed: str) -> float:
    """Read a signed duration in seconds. A bare number is seconds, and 5:30 is 5 h 30 min."""
    text = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", typed.lower()).strip()
    text = THOUSANDS.sub("", text).replace(",", ".")
    text = re.sub(r"(?<![\d.\s])\s+|\s+(?![\d.\s])", "", text)
    sign, text = -1 if text.startswith("-") else 1, re.sub("^[+-]", "", text)
    if re.fullmatch(NUMBER, text, re.ASCII):
        return sign * float(text)
    if match := COLONS.fullmatch(text):
        hours, minutes, seconds = (float(part or 0) for part in match.groups())
        return sign * (hours * 3600 + minutes * 60 + seconds)
    if text and not PART.sub("", text):
        return sign * sum(float(number) * UNITS_S[unit] for number, unit in PART.findall(text))
    raise StoreError(f"{typed[:30]!r} is not an offset. Write it as +8 h, -5:30 or 12.5 s.")


def _check_near(alignment: Alignment, placement: Placement, shift_s: float) -> None:
    spans = {
        p: p.scale.forward(np.array(p.source.span_s))
        for p in alignment.placements
        if p.source.parsed.span_s and p.key == "time_s"
    }
    start, end = spans.pop(placement) + shift_s - current_shift_s(alignment, placement)
    gap_s = min(max(lo - end, start - hi) for lo, hi in spans.values())
    if gap_s > MAX_CONTINUATION_GAP_S:
        raise StoreError(
            f"That offset would put {placement.source.name} {format_duration(gap_s)} away from "
            "the run's other files. The most is 7 days."
        )


@action("offset")
def _set_offset(submitted: Form) -> None:
    run_id, name, offset = submitted.text("run"), submitted.text("file"), None
    alignment = open_run(run_id).timeline.alignment
    placement = next((p for p in alignment.placements if p.source.name == name), None)
    if placement is None or not can_shift(alignment, placement):
        raise StoreError("This file has no clock that can be shifted against another file's.")
    if typed := submitted.text("shift").strip():
        _check_near(alignment, placement, shift_s := parse_shift(typed))
        offset = offset_for(alignment.placements, placement.source, shift_s)
    with edit_run(run_id) as run:
        run.file(name).offset, run.file(name).offset_s = offset, None
        # The anchor may once have been shifted against this file; the new offset replaces that.
        (run.file(alignment.placements[0].source.name).offset or {}).pop(name, None)
