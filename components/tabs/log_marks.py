"""Turns a log's lines into what the Log tab shows: their text, with what was read marked."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from wattline.analysis.files.source import Source
from wattline.analysis.timeline import Metric, Timeline
from wattline.analysis.timeline.line_positions import (
    TableRows,
    metrics_with_lines,
    position_of_line,
    rows_on_line,
)
from wattline.data_loaders.text.block import as_drawn

MAX_CHARS = 2_000
MAX_LINE_BYTES = 2**16  # of a longer line only the end is looked at, unless it is searched
MAX_VALUES = 20_000

_STAMP = re.compile(r"\d+:\d+:\d+(?:[.,]\d+)?|\d+[-/]\d+[-/]\d+")
_PLAIN = re.compile(r"(?i)(?:(?<!\w)-)?(?:(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?|\b(?:nan|inf)\b)")
_WITH_COMMA = re.compile(r"(?:(?<!\w)-)?\d+(?:(?:,\d{3})+(?:\.\d+)?(?!\d)|,\d+)")
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "B": 1e9}
_COLUMN_ROLES = ("power", "memory", "phase")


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
