"""The tiles of a run that has only a training log: its length, last values and speed."""

from collections.abc import Iterator

import numpy as np

from wattline.analysis.energy import pace
from wattline.analysis.metrics.names import prominence, spelled
from wattline.analysis.metrics.resume import main_series
from wattline.analysis.timeline import Metric
from wattline.analysis.units import DASH, counted, format_count, format_value
from wattline.columns.arrays import quantile, spread_rows
from wattline.components.reading_marks import guess_badge
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node

Tile = tuple[str, str, Node]  # the label, the figure, and the line under it


def length_tile(shown: RunInView) -> Iterator[Tile]:
    """Yields how far a log with no clock counts, if it has steps or epochs."""
    metrics = shown.timeline.metrics
    series = main_series({metric.id: metric.series for metric in metrics})
    if series is not None:
        key = series.step_key
        lasts = [
            float(metric.series.keys(key)[rows[-1]])
            for metric in metrics
            if metric.series.has(key) and (rows := _rows_in_view(shown, metric))
        ]
        yield f"Last {key}", format_count(max(lasts, default=None)), "the log has no times"


def log_tiles(shown: RunInView) -> Iterator[Tile]:
    """Yields the last value of the main metrics, with the log's speed after the first two."""
    timeline = shown.timeline
    rates = pace.named(timeline, pace.ANY_RATE)
    # The last value of a score with one point is its best, which has a tile.
    shown_elsewhere = [*rates, *(m for m in [timeline.headline] if m and len(m.curve) == 1)]
    ranked = sorted(
        (metric for metric in timeline.metrics if metric not in shown_elsewhere),
        key=lambda m: (
            not m.direction,
            m is not timeline.headline,
            prominence(m.id.name),
            -len(m.curve),
        ),
    )
    ranked.sort(key=lambda m: not (m.direction < 0 and m.id.split == "train" and "loss" in m.row))
    by_label: dict[str, Metric] = {}
    for metric in ranked:
        # Only the first train loss goes ahead of the scores.
        if not by_label or metric.id.split == "eval" or "loss" not in metric.row:
            by_label.setdefault(f"{metric.id.split} {spelled(metric.id.name)}", metric)
    lasts = [_last_value(shown, *each) for each in list(by_label.items())[:4]]
    yield from lasts[:2]
    for metric in rates[:1]:
        values = metric.curve.values[spread_rows(_rows_in_view(shown, metric), pace.MEDIAN_ROWS)]
        yield "Speed", format_value(quantile(values, 0.5)), f"median {metric.id.name}"
    yield from lasts[2:]


def _last_value(shown: RunInView, name: str, metric: Metric) -> Tile:
    if not (rows := _rows_in_view(shown, metric)):
        return f"Last {name}", DASH, "none in view"
    first, last = metric.curve.values[[rows[0], rows[-1]]].tolist()
    backs = metric.series.backs(metric.series.step_key)  # where another training starts
    one_pass = not ((rows[0] < backs) & (backs <= rows[-1])).any()
    began = len(rows) > 1 and np.isfinite(first) and one_pass
    detail = f"from {format_value(first)}, " if began else ""
    value = format_value(last) if np.isfinite(last) else "NaN"
    points = counted(len(rows), "point")
    return f"Last {name}", value, [detail, points, " ", guess_badge(shown, metric)]


def _rows_in_view(shown: RunInView, metric: Metric) -> range:
    if (window := shown.window_of(shown.timeline.group_of(metric.placement))) is None:
        return metric.job_rows
    # Where steps go back, the last pass through the range is the one that counts.
    return (metric.curve.rows_in(*window) or [range(0)])[-1]
