"""The Log tab: a file's own text, a page at a time, with what was read highlighted.

Its part of the address is `file`, `top` (the page's first line, or `end`), `line` (the selected
one) and `find`. A click on the chart sets `at`, `value` and `of` in place of the first three.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from dash import html

from wattline.analysis.files.source import Source
from wattline.analysis.timeline import Metric, Timeline
from wattline.analysis.timeline.line_positions import (
    TableRows,
    metrics_with_lines,
    nearest_point,
    position_of_line,
    rows_on_line,
)
from wattline.analysis.units import counted
from wattline.components.chart.view import view_link
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, hint, link, script_component, select, slot, text_input
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.text.block import as_drawn
from wattline.server.site import current_site
from wattline.store.log_text import LogText, open_log

PAGE_LINES = 100
MAX_FIND_CHARS = 200
NEIGHBOUR_LINES = 32  # how many rows of a GPU table can share a time
_LOG_QUERY = ("file", "top", "line", "find", "at", "value", "of")
MAX_CHARS = 2_000
MAX_LINE_BYTES = 2**16  # of a longer line only the end is looked at, unless it is searched
MAX_VALUES = 20_000

_STAMP = re.compile(r"\d+:\d+:\d+(?:[.,]\d+)?|\d+[-/]\d+[-/]\d+")
_PLAIN = re.compile(r"(?i)(?:(?<!\w)-)?(?:(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?|\b(?:nan|inf)\b)")
_WITH_COMMA = re.compile(r"(?:(?<!\w)-)?\d+(?:(?:,\d{3})+(?:\.\d+)?(?!\d)|,\d+)")
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "B": 1e9}
_COLUMN_ROLES = ("power", "memory", "phase")


def log_link(file: str, **place: object) -> str:
    """Return a link that opens a file in the Log tab, at a `line` or a `top`."""
    return view_link(tab="log", **{**dict.fromkeys(_LOG_QUERY), "file": file, **place})


class _Page(NamedTuple):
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
    parsed = source.parsed
    return bool(parsed.gpus or parsed.is_host_log or parsed.info.preview.columns)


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
    count = len(found.lines)
    matches = "1 line matches" if count == 1 else f"{count or 'No'} lines match"
    pager = [
        link("Start", log_link(source.name, find=find)) if first > 1 else None,
        html.B(matches + scope),
        found.stopped_at and link("Search on", log_link(source.name, find=find, top=last + 1)),
    ]
    return _Page(found.lines, pager)


class Mark(NamedTuple):
    start: int
    end: int
    style: str  # a CSS class
    title: str = ""


def drawings(raw: bytes) -> list[str]:
    """Return a line's text without colour codes, once for each time that it was redrawn."""
    texts = as_drawn(raw).decode(errors="replace").split("\r")
    return [text for text in texts if text.strip()] or [""]


def numbers_in(text: str) -> Iterator[tuple[tuple[int, int], float]]:
    """Yield each number with its span, once for each way in which it can be read."""
    text = _STAMP.sub(lambda stamp: " " * len(stamp[0]), text)
    for match in (*_PLAIN.finditer(text), *_WITH_COMMA.finditer(text)):
        scale = _SCALES.get(text[match.end() : match.end() + 2].strip()[:1], 1)
        for spelling in {match[0].replace(",", ""), match[0].replace(",", ".")}:
            if spelling.count(".") < 2:
                yield from ((match.span(), float(spelling) * factor) for factor in {1, scale})


class LineMarker:
    """Turns a log's lines into what the tab shows: their text, with what was read marked."""

    def __init__(self, timeline: Timeline, source: Source, lines: list[int], find: str) -> None:
        """`lines` are the numbers of the page's lines, and `find` is what is searched for."""
        self._find, first, last = find, lines[0], lines[-1]
        self._metrics = metrics_with_lines(timeline, source.name)
        self._on_page = [
            metric
            for metric in self._metrics
            if rows_on_line(metric, first).start < rows_on_line(metric, last).stop
        ]
        self._placing = sorted({*self._on_page, *self._metrics[:8]}, key=self._metrics.index)
        self._preview = source.preview or source.parsed.info.preview
        placement = next((it for it in timeline.alignment.placements if it.source is source), None)
        self.group = timeline.groups.index(timeline.group_of(placement)) if placement else 0
        self._table = TableRows(placement) if placement and self._preview.columns else None
        self._events = {it.fact.line: it for it in timeline.events if it.source == source.name}
        self._facts = {fact.line: fact.kind for fact in source.parsed.facts}

    def line(self, number: int, raw: bytes, value: float | None) -> dict[str, Any]:
        """Return a line as assets/log.js draws it.

        A progress bar redraws itself within one line. As in a terminal, its last drawing shows,
        unless an earlier one has the searched text or the clicked `value`.
        """
        whole = self._find or value is not None or b"\r" not in raw
        every = drawings(raw if whole else raw[-MAX_LINE_BYTES:])
        wanted = (text for text in reversed(every) if self._find.lower() in text.lower())
        if value is not None:
            wanted = (text for text in wanted if any(it == value for _, it in numbers_in(text)))
        drawing = next(wanted, every[-1])
        text = drawing[:MAX_CHARS]
        hits = re.finditer(re.escape(self._find), text, re.IGNORECASE) if self._find else ()
        marks = [*(Mark(*hit.span(), "hit") for hit in hits), *self._read(number, text)]
        event = self._events.get(number)
        at = event.at if event else self._table and self._table.position(text)
        return {
            "number": number,
            "parts": [*_cut(text, marks), "…" * (text != drawing)],
            "at": position_of_line(self._placing, number) if at is None else at,
            "tag": "event" if event else self._facts.get(number, "redrawn" * (len(every) > 1)),
        }

    def _read(self, number: int, text: str) -> Iterator[Mark]:
        on_line = [(it, rows) for it in self._on_page if (rows := rows_on_line(it, number))]
        numbers = [(span, _digits(it)) for span, it in numbers_in(text)] if on_line else []
        for metric, rows in on_line:
            values = metric.curve.values[rows.start : rows.stop][-MAX_VALUES:]
            read = set(map(_digits, values.tolist()))
            spans = [span for span, digits in numbers if digits in read]
            if spans:
                span = min(spans, key=lambda it: not _follows_name(text[: it[0]], metric))
                numbers = [it for it in numbers if it[0] != span]
                yield Mark(*span, f"read {metric.id.split}", f"Read as {metric.label}")
        cells, start = self._table.cells(text) if self._table else {}, 0
        roles = {self._preview.detected.get(role): role for role in _COLUMN_ROLES}
        for column, cell in cells.items():
            start = max(text.find(cell, start), start)
            role = roles.get(column)
            if role and cell.strip() and (role == "phase" or re.search(r"\d", cell)):
                yield Mark(start, start + len(cell), "read", f"Read as {role}")
            start += len(cell)


def _digits(number: float) -> str:
    """Return what two numbers share if they are the same but for rounding, or both NaN."""
    return f"{number:.9g}"


def _follows_name(before: str, metric: Metric) -> bool:
    stem = metric.meaning.name_as_read.rpartition("_")[2][:3].lower()
    return stem in re.split(r"\d[\s,|]", before[-40:].lower())[-1]


def _cut(text: str, marks: list[Mark]) -> Iterator[Any]:
    """Yield plain texts and [text, style, title] lists. Of marks that overlap, the first stays."""
    kept: list[Mark] = []
    for mark in marks:
        if all(mark.end <= other.start or other.end <= mark.start for other in kept):
            kept.append(mark)
    at = 0
    for start, end, style, title in sorted(kept):
        yield from (text[at:start], [text[start:end], style, title])
        at = end
    yield text[at:]
