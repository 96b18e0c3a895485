"""The Log tab: a file's own text, a page at a time, with what was read highlighted.

Its part of the address is `file`, `top` (the page's first line, or `end`), `line` (the selected
one) and `find`. A click on the chart sets `at`, `value` and `of` in place of the first three.
"""

from dataclasses import dataclass

from dash import html

from wattline.analysis.files.source import Source
from wattline.analysis.timeline.line_positions import TableRows, metrics_with_lines, nearest_point
from wattline.analysis.units import counted
from wattline.components.chart.view import view_link
from wattline.components.run_in_view import RunInView
from wattline.components.tabs.log_marks import LineMarker, numbers_in
from wattline.components.widgets import Node, hint, link, script_component, select, slot, text_input
from wattline.data_loaders.errors import LoadError
from wattline.server.site import current_site
from wattline.store.log_text import LogText, open_log

PAGE_LINES = 100
MAX_FIND_CHARS = 200
NEIGHBOUR_LINES = 32  # how many rows of a GPU table can share a time
_LOG_QUERY = ("file", "top", "line", "find", "at", "value", "of")


def log_link(file: str, **place: object) -> str:
    """Return a link that opens a file in the Log tab, at a `line` or a `top`."""
    return view_link(tab="log", **{**dict.fromkeys(_LOG_QUERY), "file": file, **place})


@dataclass(frozen=True)
class _Page:
    lines: dict[int, bytes]
    pager: list[Node]
    at_end: bool = False


def log_tab(shown: RunInView) -> list[Node]:
    source, line = _selection(shown)
    find = shown.query.text("find")[:MAX_FIND_CHARS]
    names = {each.name: each.name for each in shown.timeline.sources}
    search = text_input("find", find, "search", placeholder="Search", aria_label="Search")
    fields = [select("file", names, source.name, aria_label="File"), search]
    controls = slot("log-controls", "fields", fields, data_controls="")
    try:
        file = shown.opened.run.file(source.name)
        with open_log(current_site().library, shown.run_id, file) as text:
            page = _matches(shown, source, text, find) if find else _page(shown, source, text, line)
    except (LoadError, FileNotFoundError) as error:
        reason = str(error) if isinstance(error, LoadError) else "The file is missing."
        return [html.Div([controls], className="between"), hint(reason)]
    marker = LineMarker(shown.timeline, source, list(page.lines) or [1], find)
    clicked = {line: shown.query.number("value")}
    lines = [marker.line(number, raw, clicked.get(number)) for number, raw in page.lines.items()]
    view = {"lines": lines, "file": source.name, "selected": line, "group": marker.group}
    view |= {"searching": bool(find), "atEnd": page.at_end}
    view["live"] = page.at_end and _may_grow(shown, source)
    top = html.Div([controls, html.Div(page.pager, className="pager")], className="between")
    read = html.Mark("Highlighted", className="read train")
    how = "Click a line to see it on the chart, or a point on the chart to see its line."
    return [top, script_component("LogLines", data=view), hint(read, " numbers were read. ", how)]


def _selection(shown: RunInView) -> tuple[Source, int | None]:
    """Return the file to show, and the line that is selected in it."""
    query, timeline = shown.query, shown.timeline
    if (at := query.number("at")) is not None:
        if found := _reading_line(shown, at):
            return found
        if point := nearest_point(metrics_with_lines(timeline), at, query.number("value")):
            return point[0].placement.source, point[1]
    # A training log is more often wanted than a table of readings.
    sources = sorted(timeline.sources, key=lambda it: (_is_table(it), not it.parsed.series))
    source = next((it for it in sources if it.name == query.text("file")), sources[0])
    return source, int(query.number("line") or 0) or None


def _is_table(source: Source) -> bool:
    return bool(
        source.parsed.gpus or source.parsed.is_host_log or source.parsed.info.preview.columns
    )


def _reading_line(shown: RunInView, at: float) -> tuple[Source, int] | None:
    """Return the row of the clicked GPU reading, if it is in a table with a time column."""
    gpus = [gpu for gpu in shown.timeline.gpus if gpu.label == shown.query.text("of")]
    parts = [
        part for gpu in gpus for part in gpu.parts if part.span[0] - 1 <= at <= part.span[1] + 1
    ]
    if not parts or "time" not in parts[0].placement.source.parsed.info.preview.detected:
        return None
    source, rows = parts[0].placement.source, TableRows(parts[0].placement)
    file, value = shown.opened.run.file(source.name), shown.query.number("value")
    with open_log(current_site().library, shown.run_id, file) as text:

        def lines_from(first: int) -> dict[int, str]:
            return {n: raw.decode() for n, raw in text.lines(first, NEIGHBOUR_LINES).items()}

        if (first := rows.first_line_at(at, text.line_count, lines_from)) is None:
            return None
        nearby = lines_from(max(first - NEIGHBOUR_LINES // 2, 1))
    # The chart shows large memory in GiB.
    exact = [
        n for n, row in nearby.items() if any(value in (it, it / 1024) for _, it in numbers_in(row))
    ]
    return source, min(exact or [first], key=lambda line: (line < first, abs(line - first)))


def _may_grow(shown: RunInView, source: Source) -> bool:
    return source.growing or shown.opened.run.resting


def _page(shown: RunInView, source: Source, text: LogText, line: int | None) -> _Page:
    total, top = text.line_count, shown.query.number("top")
    last_top = max(total - PAGE_LINES + 1, 1)
    at_end = shown.query.text("top") == "end" or (_may_grow(shown, source) and not (top or line))
    first = last_top if at_end else int(top or (line or 1) - PAGE_LINES // 2)
    first = min(max(first, 1), last_top)
    lines = text.lines(first, PAGE_LINES)

    def turn(label: str, to: object, usable: bool) -> Node:
        return link(label, log_link(source.name, top=to)) if usable else html.Span(label)

    pager = [
        turn("Start", 1, first > 1),
        turn("Previous", max(first - PAGE_LINES, 1), first > 1),
        html.B(f"{first:,}–{first + len(lines) - 1:,} of {counted(total, 'line')}"),
        turn("Next", first + PAGE_LINES, first < last_top),
        turn("Following" if at_end else "Follow", "end", not at_end)
        if _may_grow(shown, source)
        else turn("End", "end", first < last_top),
    ]
    return _Page(lines, pager, at_end)


def _matches(shown: RunInView, source: Source, text: LogText, find: str) -> _Page:
    first = max(int(shown.query.number("top") or 1), 1)
    found = text.search(find, first, PAGE_LINES)
    last = found.stopped_at - 1 if found.stopped_at else text.line_count
    scope = "" if (first, last) == (1, text.line_count) else f" in lines {first:,}–{last:,}"
    matches = (
        "1 line matches" if len(found.lines) == 1 else f"{len(found.lines) or 'No'} lines match"
    )
    pager = [
        link("Start", log_link(source.name, find=find)) if first > 1 else None,
        html.B(matches + scope),
        found.stopped_at and link("Search on", log_link(source.name, find=find, top=last + 1)),
    ]
    return _Page(found.lines, pager)
