"""The Notes and events tab: notes that people pin, and events that the logs report."""

import math
import re

from dash import html

from wattline.analysis.timeline import Event
from wattline.analysis.units import DASH
from wattline.components.actions import Form, action
from wattline.components.chart.overlays import ALARMING, EVENT_NAMES
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import (
    Node,
    action_button,
    badge,
    button,
    field,
    form_dialog,
    head,
    hint,
    table,
)
from wattline.server.access import edit_run
from wattline.store.errors import StoreError
from wattline.store.runs.stored_run import MAX_NOTE_CHARS, PinnedNote, checked_text

PAGE_ROWS = 20
MAX_NOTES = 500
MOMENT = re.compile(r"(?:(?:(\d{1,6}):)?(\d{1,6}):)?(\d{1,12}(?:\.\d*)?)", re.ASCII)


def notes_tab(shown: RunInView) -> list[Node]:
    add = button("Pin a note", data_open="add-note") if shown.editable else None
    return [head(html.H2("Notes"), add), _notes(shown), *_events(shown)]


def _notes(shown: RunInView) -> Node:
    rows, placed = [], {note.id: note for note in shown.opened.notes}
    for note in [*placed.values(), *(n for n in shown.opened.run.notes if n.id not in placed)]:
        when: Node = html.Span("Its file was removed", className="muted")
        if note.id in placed:
            text = " to ".join(shown.moment(at) for at in (note.start, note.end) if at is not None)
            when = shown.link_to(text, note.start, note.end)
        remove = action_button("remove-note", "Remove", "quiet", run=shown.run_id, note=note.id)
        rows.append([when, note.text, remove])
    header = ["When", "Note", *[None] * shown.editable]
    return table("Notes", header, rows, 2) if rows else hint("No notes yet.")


def _events(shown: RunInView) -> list[Node]:
    events = sorted(shown.timeline.events, key=lambda e: e.fact.values.get("type") not in ALARMING)
    page, pager = shown.page(events, PAGE_ROWS)
    rows = [_event_row(shown, event) for event in page]
    listing = table("Events", ["When", "Event", "Text", "Where"], rows, 4)
    return [html.H2("Events"), listing, pager] if rows else []


def _event_row(shown: RunInView, event: Event) -> list[Node]:
    fact, kind = event.fact, event.fact.values.get("type", "mark")
    name = badge(EVENT_NAMES.get(kind, "Mark"), "alarm" if kind in ALARMING else "")
    where = f"{event.source}, line {fact.line:,}"
    return [_when(shown, event), name, html.Code(fact.text[:300]), where]


def _when(shown: RunInView, event: Event) -> Node:
    if span := event.span:
        start, end = shown.moment(span.start_s), shown.moment(span.end_s)
        text = f"{start} to {end}" if span.closed else f"after {start}"
        return shown.link_to(text, span.start_s, span.end_s)
    return DASH if event.at is None else shown.link_to(shown.moment(event.at), event.at)


def note_dialog(shown: RunInView) -> Node:
    unit = "elapsed, as 1:14" if shown.timeline.timed else shown.moment(0).split()[0]
    when = [field(f"At ({unit})", "start", required=True), field("Until (for a range)", "end")]
    text = field("Note", "text", required=True, maxLength=MAX_NOTE_CHARS)
    fields = [text, html.Div(when, className="fields")]
    return form_dialog("add-note", "Pin a note", fields, "Pin", run=shown.run_id)


def _moment(text: str) -> float:
    if not (match := MOMENT.fullmatch(text.strip())):
        raise StoreError(f"{text[:30]!r} is not a time. Write it as 74.5, 1:14 or 2:01:14.")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return hours * 3600 + minutes * 60 + seconds


@action("add-note")
def _add(submitted: Form) -> None:
    start = _moment(submitted.text("start"))
    end = _moment(submitted.text("end")) if submitted.text("end").strip() else None
    if end is not None and end <= start:
        raise StoreError("The range must end after it starts.")
    note = PinnedNote(checked_text(submitted.text("text"), "note", MAX_NOTE_CHARS), start, end)
    shown = RunInView.open(submitted.text("run"), None)
    first, last = shown.timeline.extent
    # The page shows times rounded, so the end as it is shown must be accepted.
    if start < math.floor(first) or (end or start) > math.ceil(last):
        span = f"{shown.moment(first)} to {shown.moment(last)}"
        raise StoreError(f"That is outside the run, which goes from {span}.")
    note.start, note.end = min(start, last), end and min(end, last)
    note.tie_to(shown.timeline.alignment)
    with edit_run(shown.run_id) as run:
        if len(run.notes) >= MAX_NOTES:
            raise StoreError(f"A run can have at most {MAX_NOTES} notes.")
        run.notes.append(note)


@action("remove-note")
def _remove(submitted: Form) -> None:
    with edit_run(submitted.text("run")) as run:
        run.notes = [note for note in run.notes if note.id != submitted.text("note")]
