"""Converts between a file's lines and places on the timeline, for the Log tab."""

import csv
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.timeline import Metric, Timeline
from wattline.columns.arrays import Ints
from wattline.columns.curve import MAX_BISECTED_STRETCHES, place
from wattline.data_loaders.choices import UNITS
from wattline.data_loaders.stamps import DAY_S, parse_stamp

NEARBY_ROWS = 50_000  # how far from a position a clicked value is looked for


def metrics_with_lines(timeline: Timeline, name: str | None = None) -> list[Metric]:
    """Return the series of one file or of all, as they are before resumed files are joined."""
    return [it for it in timeline.file_metrics if name in (None, it.placement.source.name)]


def rows_on_line(metric: Metric, line: int) -> range:
    """Return the rows of a series that were read from one line."""
    return range(*np.searchsorted(metric.series.keys("line"), [line, line + 1]).tolist())


def position_of_line(metrics: list[Metric], line: int) -> float | None:
    """Return a line's place on the timeline: that of the last point up to it, else of the first."""
    found = []
    for metric in metrics:
        row = max(rows_on_line(metric, line).stop - 1, 0)
        distance = line - metric.series.keys("line")[row]
        found.append((distance < 0, abs(distance), metric.curve.point(row).at))
    return min(found)[2] if found else None


def nearest_point(
    metrics: list[Metric], at: float, value: float | None
) -> tuple[Metric, int] | None:
    """Return the series and line of the point nearest to `at`, preferring one with this value."""
    best = None
    for metric in metrics:
        for rows in _rows_near(metric, at):
            exact = rows[metric.curve.values[rows] == value]
            rows = exact if len(exact) else rows
            distances = np.abs(metric.curve.at(rows) - at)
            score = (not len(exact), float(distances.min()))
            if best is None or score < best[0]:
                best = score, metric, int(metric.series.keys("line")[rows[distances.argmin()]])
    return best and best[1:]


def _rows_near(metric: Metric, at: float) -> Iterator[Ints]:
    curve = metric.curve
    own = curve.scale.back(np.array([at]))[0]
    starts = [0, *curve.backs[:MAX_BISECTED_STRETCHES].tolist()]
    for start, end in zip(starts, [*starts[1:], len(curve)], strict=True):
        row = start + int(np.searchsorted(curve.keys[start:end], own))
        yield np.arange(max(row - NEARBY_ROWS, start), min(row + NEARBY_ROWS, end))


class TableRows:
    """Finds where a GPU table's lines lie on the timeline, by reading their time cells again.

    That is needed because readings, unlike metrics, do not store their line numbers.
    """

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._preview = placement.parsed.info.preview
        self._span_s = placement.parsed.span_s

    def cells(self, line: str) -> dict[str, str]:
        """Return a row's cells by column; none if the line is not a row."""
        columns = self._preview.columns
        with suppress(csv.Error):
            for delimiter in ",;\t| ":
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if len(cells) == len(columns) > 1 and cells != columns:
                    return dict(zip(columns, cells, strict=True))
        return {}

    def position(self, line: str) -> float | None:
        cell = self.cells(line).get(self._preview.detected.get("time", ""))
        if not cell or not self._span_s or self._placement.key != "time_s":
            return None
        first, last = self._span_s
        own = (time_s for time_s in self._times_s(cell) if first - 1e-3 <= time_s <= last + 1e-3)
        return next((place(self._placement.scale, time_s) for time_s in own), None)

    def _times_s(self, cell: str) -> list[float]:
        """Return the times that a cell can mean."""
        with suppress(ValueError):
            unit = self._preview.detected.get("time_unit", "s")
            return [float(cell.replace(",", ".")) * UNITS["time_unit"][unit]]
        if (stamp := parse_stamp(cell)) is None or stamp.time_ns is None:
            return []
        seconds = stamp.time_ns / 1e9 - (stamp.offset_s or 0)
        return [day * DAY_S + seconds for day in stamp.day.by_order.values()]

    def first_line_at(
        self, at: float, line_count: int, lines_from: Callable[[int], dict[int, str]]
    ) -> int | None:
        """Find by bisection the first row at or after `at`. `lines_from` gives a few lines."""

        def first_row(first: int) -> tuple[float, int | None]:
            rows = ((self.position(text), line) for line, text in lines_from(first).items())
            return next(((it, line) for it, line in rows if it is not None), (np.inf, None))

        lines = range(1, line_count)
        return first_row(1 + bisect_left(lines, at - 1e-3, key=lambda it: first_row(it)[0]))[1]
