"""The Files tab: each file's format, what was skipped or assumed, and how it is aligned."""

import time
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
from wattline.components.tabs.reading import reading_form
from wattline.components.widgets import Node, action_button, badge, hint, link, paged
from wattline.data_loaders.tables import SourceNote
from wattline.server.access import edit_run, may_read_files
from wattline.server.site import current_site
from wattline.store.runs.stored_run import RunFile

PAGE_FILES = 8
NOTE_STYLES = {"skipped": "caution", "assumed": "", "warning": "caution"}


def files_tab(shown: RunInView) -> list[Node]:
    run = shown.opened.run
    sources = sorted(shown.timeline.sources, key=lambda source: not source.error)
    attachments = run.attachments if may_read_files(shown.run_id) else []
    page, pager = paged([*sources, *attachments], shown.query, PAGE_FILES)
    parts = [_file(shown, it, run.file(it.name)) for it in page if isinstance(it, Source)]
    if not sources:
        parts.append(hint("This run has no files yet. Drop its logs here."))
    parts += [
        _aside(f"{file.path} is kept, but not read.", _download(shown, file))
        for file in page
        if isinstance(file, RunFile)
    ]
    if shown.editable:
        if run.one_run:
            undo = action_button("one-run", "Undo", run=run.id, confirmed="")
            parts.append(_aside("You confirmed that these files are one run.", undo))
        parts += [
            _aside(
                f"{file.path} was removed, and is kept for a week.",
                action_button("remove-file", "Undo", run=run.id, file=file.path, undo="1"),
            )
            for file in run.files
            if file.removed_at
        ]
    return [*parts, pager]


def _aside(text: str, control: Node) -> Node:
    return html.Div([html.Span(text, className="muted"), control], className="file between")


def file_summary(source: Source, controls: Node = None) -> list[Node]:
    info = source.parsed.info
    title: list[Node] = [html.H3(source.name)]
    title.append(badge("Not read", "alarm") if source.error else badge(info.format))
    if (reading := source.parsed.reading) and reading.status == "unchecked":
        title.append(badge("Reading unchecked", "caution", UNCHECKED))
    if skipped := info.skipped_lines:
        title.append(badge(f"{counted(skipped, 'line')} skipped", "caution"))
    head = [html.Div(title, className="heading"), html.Div(controls, className="actions")]
    notes = html.Ul(list(map(_note, info.notes.values())), className="notes")
    return [
        html.Div(head, className="between"),
        html.P(source.error) if source.error else None,
        notes,
    ]


def _download(shown: RunInView, file: RunFile) -> Node:
    href = current_site().url(f"api/runs/{shown.run_id}/files/{quote(file.path)}")
    return html.A("Download", href=href, className="button")


def _file(shown: RunInView, source: Source, file: RunFile) -> Node:
    controls: list[Node] = [
        link("Show text", log_link(file.path), className="button"),
        _download(shown, file),
    ]
    if source.parsed.reading:
        controls.insert(0, link("How it is read", card_link(file.path), className="button"))
    if shown.editable:
        controls.append(action_button("remove-file", "Remove", run=shown.run_id, file=file.path))
    has_text = may_read_files(shown.run_id)
    parts = file_summary(source, controls if has_text else None)
    placements = shown.timeline.alignment.placements
    if placement := next((p for p in placements[1:] if p.source is source), None):
        parts += _alignment(shown, placement)
    if shown.editable:
        parts.append(reading_form(shown, source, file))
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
        run.file(submitted.text("file")).removed_at = (
            None if submitted.text("undo") else time.time()
        )
    return ActionResult(reload=True)
