"""The lines of a file that were not read, each with a form that plots one of its numbers."""

import re

from dash import html
from wattline.data_loaders.text.line_kinds import split_kind

from wattline.analysis.source import Source
from wattline.analysis.units import counted
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.rows import row_of, shown_rows
from wattline.components.run_in_view import RunInView
from wattline.components.tabs.log import log_link
from wattline.components.tabs.series import applied_message, other_runs_choice
from wattline.components.widgets import (
    Node,
    action_button,
    attrs,
    badge,
    button,
    choice,
    form,
    hint,
    link,
    text_input,
)
from wattline.data_loaders.corrections import MAX_NAME_CHARS, PlottedNumber
from wattline.data_loaders.tables import UnreadLines
from wattline.server.site import current_site
from wattline.store import corrections
from wattline.store.errors import StoreError

UNFOLDED = 3
MAX_PLAIN_CHARS = 120  # of the text between two numbers


def unread_section(shown: RunInView, source: Source) -> list[Node]:
    plots = shown.opened.run.file(source.name).choices.plots or ()
    parts = [_plotted(shown, source, plot) for plot in plots]
    if unread := source.preview.unread if source.preview else []:
        rows = [_unread(shown, source, lines) for lines in unread]
        about = "These lines recur with a number that changes, and that number has no curve."
        parts += [hint(html.B("Not read. "), about), *rows[:UNFOLDED]]
        if more := rows[UNFOLDED:]:
            parts.append(html.Details([html.Summary(f"{len(more)} more"), *more]))
    return parts


def _plotted(shown: RunInView, source: Source, plot: PlottedNumber) -> Node:
    where = {"run": shown.run_id, "file": source.name, "kind": plot.kind, "number": plot.index}
    general, word = split_kind(plot.kind)
    line = general.replace(re.sub(r"\d+", "0", word), word, 1)[:200]
    text = html.Span([badge("Plotted by hand"), f" {plot.name}, from ", html.Code(line)])
    undo = action_button("unplot", "Undo", "quiet", **where) if shown.editable else None
    return html.Div([text, undo], className="actions")


def _unread(shown: RunInView, source: Source, lines: UnreadLines) -> Node:
    # A number with decimals is likelier to be a measurement than a whole one.
    first = min(lines.numbers, key=lambda it: lines.example[it.start : it.end].isdigit())
    pieces: list[Node] = []
    at = 0
    for number in lines.numbers:
        text = lines.example[number.start : number.end]
        named = attrs(data_suggests=number.suggested_name[:MAX_NAME_CHARS])
        pick = choice("number", str(number.index), text, number is first, "radio")
        pieces.append(_shortened(lines.example[at : number.start]))
        pieces.append(html.Mark(pick if shown.editable else text, className="unread", **named))
        at = number.end
    example = html.Code([*pieces, _shortened(lines.example[at:])])
    count = link(counted(lines.count, "line"), log_link(source.name, line=lines.first_lines[0]))
    about = [count, badge("names a metric", "caution") if lines.measure else None]
    about.append(badge("other numbers are read") if lines.partly_drawn else None)
    left = html.Div([example, html.Div(about, className="actions")], className="example")
    if not shown.editable:
        return html.Div(left, className="unread-line")
    name = text_input(
        "name",
        first.suggested_name[:MAX_NAME_CHARS],
        required=True,
        maxLength=MAX_NAME_CHARS,
        placeholder="Name, such as val_auc",
        **attrs(aria_label="Name of the new series"),
    )
    controls = html.Div([name, button("Plot"), other_runs_choice()], className="actions")
    return form("plot", [left, controls], "unread-line", run=shown.run_id, kind=lines.kind)


def _shortened(text: str) -> str:
    half = MAX_PLAIN_CHARS // 2
    return text if len(text) <= MAX_PLAIN_CHARS else f"{text[:half]}…{text[-half:]}"


def _index(submitted: Form) -> int:
    if (index := submitted.number("number")) is None:
        raise StoreError("Pick the number to plot.")
    return int(index)


@action("plot")
def _plot(submitted: Form) -> ActionResult:
    library, run_id = current_site().library, submitted.text("run")
    name = " ".join(submitted.text("name").split())
    plot = PlottedNumber(submitted.text("kind"), _index(submitted), name)
    before = RunInView.open(run_id, submitted.text("query"))
    known = {(metric.placement.source.name, metric.id) for metric in before.timeline.metrics}
    rows = shown_rows(before.timeline, before.view)
    if not corrections.plot(library, before.opened, plot):
        raise StoreError("That number is no longer among the unread ones. Reload the page.")
    others = corrections.plot_elsewhere(library, run_id, plot) if submitted.text("others") else None
    after = RunInView.open(run_id, submitted.text("query"))
    new = [
        row_of(metric.row)
        for metric in after.timeline.metrics
        if (metric.placement.source.name, metric.id) not in known
    ]
    view = {"row": list(dict.fromkeys([*new, *rows]))} if new else {}
    return ActionResult(f"Plotted {name}.{applied_message(others)}", reload=True, view=view)


@action("unplot")
def _unplot(submitted: Form) -> ActionResult:
    library, kind = current_site().library, submitted.text("kind")
    corrections.unplot(
        library, submitted.text("run"), submitted.text("file"), kind, _index(submitted)
    )
    return ActionResult(reload=True)
