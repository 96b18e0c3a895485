"""The form that corrects a series, and the controls that settle a guessed split."""

from contextlib import suppress
from dataclasses import replace

from dash import html

from wattline.analysis.kinds import spelled
from wattline.analysis.timeline import Metric
from wattline.analysis.units import counted
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.rows import row_of
from wattline.components.chart.view import Query, view_link
from wattline.components.run_in_view import RunInView
from wattline.components.tabs.log import log_link
from wattline.components.widgets import (
    Node,
    action_button,
    badge,
    button,
    choice,
    form,
    hint,
    labelled,
    link,
    select,
    text_input,
)
from wattline.data_loaders.corrections import MAX_NAME_CHARS, SPLITS, SeriesCorrection
from wattline.data_loaders.names import direction
from wattline.server.access import open_run
from wattline.server.site import current_site
from wattline.store import corrections
from wattline.store.errors import NotFoundError, StoreError

GUESSED = "The log does not say whether this is train or eval."
BETTER = {"higher": "Higher", "lower": "Lower", "neither": "Neither"}
_BY_DIRECTION = {1: "higher", -1: "lower", 0: "neither"}


def series_link(metric: Metric) -> str:
    """Return a link that opens the form for one series."""
    series = [corrections.selector_of(metric), metric.placement.source.name]
    return view_link(tab="metrics", series="\n".join(series))


def guess_badge(shown: RunInView, metric: Metric, text: str = "split guessed") -> Node:
    """Return the mark of a guessed split. For the owner it links to the form that settles it."""
    if not metric.split_guessed:
        return None
    if not shown.editable:
        return badge(text, "caution", GUESSED)
    title = f"{GUESSED} Click to say which."
    return link(text, series_link(metric), className="badge caution", title=title)


def guess_key(shown: RunInView) -> Node:
    """Return the legend's mark for the guessed split that matters most, if there is one."""
    guessed = [metric for metric in shown.timeline.metrics if metric.split_guessed]
    if not guessed:
        return None
    first = min(guessed, key=lambda metric: metric is not shown.timeline.headline)
    more = f" and {len(guessed) - 1:,} more" if len(guessed) > 1 else ""
    return guess_badge(shown, first, f"split guessed: {spelled(first.id.name)[:20]}{more}")


def split_buttons(shown: RunInView, metric: Metric) -> list[Node]:
    """Return a button for each split, to settle a guess in one click."""
    where = _where(shown, metric)
    return [action_button("split", f"It is {it}", "small", split=it, **where) for it in SPLITS]


def other_runs_choice() -> Node:
    return choice("others", "1", "Also in other runs with such lines", False)


def applied_message(others: int | None) -> str:
    if others is None:
        return ""
    return f" Applied to {counted(others, 'other run')}." if others else " No other run matches."


def _where(shown: RunInView, metric: Metric) -> dict[str, str]:
    file = metric.placement.source.name
    return {"run": shown.run_id, "file": file, "series": corrections.selector_of(metric)}


def series_form(shown: RunInView) -> Node:
    """Return the form for the series that the address names, if it names one."""
    series, _, path = shown.query.text("series").partition("\n")
    with suppress(NotFoundError):
        if shown.editable:
            return _form(shown, corrections.find_series(shown.timeline, path, series))
    return None


def _form(shown: RunInView, metric: Metric) -> Node:
    as_read, file = metric.id_as_read, metric.placement.source.name
    chosen = metric.correction or SeriesCorrection(as_read.name)
    how = "Guessed" if metric.split_guessed else "As read"
    splits = {"": f"{how}: {as_read.split}"} | {it: it.capitalize() for it in SPLITS}
    by_name = _BY_DIRECTION[direction(metric.id.name) or direction(as_read.name)]
    better = chosen.better or _BY_DIRECTION[metric.direction]
    fields = [
        labelled("Name", text_input("name", metric.id.name, maxLength=MAX_NAME_CHARS)),
        labelled("Split", select("split", splits, chosen.split or "")),
        labelled(
            "Better when",
            select(
                "better", {"": f"Detected: {by_name}"} | BETTER, "" if better == by_name else better
            ),
        ),
        choice("main", "1", "Main score", metric.main),
        choice("hide", "1", "Hidden", metric.hidden),
    ]
    origin: Node = file
    if line := corrections.first_line(metric):
        origin = link(f"{file}, line {line:,}", log_link(file, line=line))
    cancel = link("Cancel", view_link(series=None), className="button quiet")
    body = [
        html.H3(f"Correct {metric.id.split} {spelled(metric.id.name)}"),
        hint("First read from ", origin, f". {GUESSED}" if metric.split_guessed else "."),
        html.Div(fields, className="fields"),
        html.Div([button("Save", "primary"), cancel, other_runs_choice()], className="actions"),
    ]
    editor = form("series", body, "stack", **_where(shown, metric))
    return html.Div(editor, className="editor")


@action("series")
def _correct(submitted: Form) -> ActionResult:
    library, opened = current_site().library, open_run(submitted.text("run"))
    series = submitted.text("series")
    metric = corrections.find_series(opened.timeline, submitted.text("file"), series)
    name = " ".join(submitted.text("name").split()) or metric.id_as_read.name
    new = SeriesCorrection(
        series,
        rename=None if name == metric.id_as_read.name else name,
        split=submitted.text("split") or None,
        better=submitted.text("better") or None,
        hide=bool(submitted.text("hide")) or None,
        main=bool(submitted.text("main")) or None,
    )
    rated = direction(name) or direction(metric.id_as_read.name)
    if new.main and (new.hide or new.better == "neither" or not (new.better or rated)):
        raise StoreError(
            "The main score cannot be hidden, and must be better when higher or lower."
        )
    corrections.correct(library, opened, metric, new)
    others = None
    if submitted.text("others"):
        others = corrections.correct_elsewhere(library, opened, metric, new)
    # A row that the address names stays in view under its new name.
    rows = list(Query(submitted.text("query")).texts("row"))
    renamed = (
        {"row": [*rows, row_of(name.lower())]}
        if row_of(metric.row) in rows and name != metric.id.name
        else {}
    )
    return ActionResult(f"Saved.{applied_message(others)}", view={"series": None, **renamed})


@action("split")
def _settle_split(submitted: Form) -> ActionResult:
    opened, series = open_run(submitted.text("run")), submitted.text("series")
    metric = corrections.find_series(opened.timeline, submitted.text("file"), series)
    new = replace(metric.correction or SeriesCorrection(series), split=submitted.text("split"))
    corrections.correct(current_site().library, opened, metric, new)
    return ActionResult(view={"series": None})
