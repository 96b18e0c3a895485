"""Reduces one run's curves to the points that the workspace draws of them.

A few runs are drawn in full, as on their own pages. Hundreds cannot stay open, so for those a few
means of each curve are cached and drawn.
"""

from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from wattline.analysis.scores.ranking import pick_metric
from wattline.analysis.timeline import Metric, Timeline
from wattline.analysis.timeline.shared_logs import without_unmatched_logs
from wattline.columns.arrays import even_rows
from wattline.columns.smoothing import smoothed
from wattline.components.chart.axes import Axis
from wattline.components.chart.buckets import LinePoints, ViewBuckets
from wattline.components.chart.rows import (
    GPU_ROWS,
    SUMMABLE,
    Line,
    Sums,
    is_dense,
    metric_line,
    row_of,
)
from wattline.components.chart.view import View
from wattline.store.library import Library, summed_curve

POINTS = 160
MAX_SAMPLED_ROWS = 2**15
KEPT_RUNS = 1_200

Scaled = tuple[str, bool]  # a kind of axis, and whether it is logarithmic


@dataclass(frozen=True)
class RunCurves:
    """One run's range on an axis, and its lines, which have no label or colour yet."""

    span: tuple[float, float]
    lines: dict[tuple[str, str], Line]  # by row and split; a GPU's row has no split


def shown_metric(timeline: Timeline, row: str, split: str) -> Metric | None:
    """Returns the series to draw for a run that has several of this row and split."""
    metrics = [m for m in timeline.metrics if row_of(m.row) == row and m.id.split == split]
    metric = max(metrics, key=lambda m: len(m.series), default=None)
    return pick_metric(timeline, metric.row, split) if metric and split == "eval" else metric


def full_run(
    library: Library, run_id: str, shown: Scaled, view: View, bucket_count: int
) -> RunCurves | None:
    """Returns a run's curves with every spike, or None if it lacks the axis."""
    opened = library.open(run_id)
    opened = replace(opened, timeline=without_unmatched_logs(opened.timeline))
    sums = partial(summed_curve, library.tables, opened)
    return _curves(opened.timeline, shown, view, bucket_count, sums)


@lru_cache(maxsize=KEPT_RUNS)
def thin_run(
    library: Library, run_id: str, revision: str | None, axes: tuple[Scaled, ...], view: View
) -> dict[Scaled, RunCurves | None]:
    """Returns a run's curves along each of these axes, with about POINTS means each.

    Opening the run is what takes time, so ask for all the axes that may be wanted later; the
    result is then stored too. `revision` keeps the cached results of a changed run apart.
    """

    def compute() -> dict[Scaled, RunCurves | None]:
        timeline = without_unmatched_logs(library.open(run_id).timeline)
        return {shown: _curves(timeline, shown, view, POINTS, None) for shown in axes}

    key = "thin", revision, axes, view
    return library.view_cache.stored(key, compute) if len(axes) > 1 else compute()


def _curves(
    timeline: Timeline, shown: Scaled, view: View, bucket_count: int, sums: Sums | None
) -> RunCurves | None:
    """With `sums`, which totals the GPUs' readings, the curves are in full. Else they are means."""
    if not (axis := Axis(timeline, shown[0], job_only=True, log=shown[1])).usable:
        return None
    buckets = ViewBuckets(axis, *view.range_of(axis.span, axis.log), bucket_count)
    lines, reduce = {}, metric_line if sums else _mean_line
    for row in view.rows or ():
        if row in GPU_ROWS and (points := _readings(buckets, row, sums)):
            lines[row, ""] = Line("", "", points)
        for split in ("train", "eval"):
            metric = shown_metric(timeline, row, split)
            if metric and (line := reduce(buckets, metric, "", "", view)):
                lines[row, split] = line
    return RunCurves(axis.span, lines)


def _readings(buckets: ViewBuckets, quantity: str, sums: Sums | None) -> LinePoints | None:
    """Returns the sum over the run's GPUs, or the first GPU's readings of what has no sum."""
    axis, timeline = buckets.axis, buckets.axis.timeline
    gpus = [gpu for gpu in timeline.gpus if gpu.curves(quantity)]
    if not (gpus := gpus if quantity in SUMMABLE else gpus[:1]):
        return None
    group = timeline.group_of(gpus[0].parts[0].placement)
    if sums:
        curves = list(filter(None, [sums(quantity)])) if gpus[1:] else gpus[0].curves(quantity)
        return buckets.readings(curves, group, 2) if curves else None
    edges = buckets.edges(group)
    if quantity == "power_w" and timeline.meter:
        covered_s = np.diff(timeline.meter.covered_s(edges))
        y = np.diff(timeline.meter.energy_j(edges)) / np.where(covered_s > 1e-9, covered_s, np.nan)
    else:
        y = np.sum([gpu.nearest(quantity, (edges[:-1] + edges[1:]) / 2) for gpu in gpus], axis=0)
    x = axis.to_x(edges, group)
    wide = np.diff(x) > 0
    return LinePoints((x[:-1] + x[1:])[wide] / 2, y[wide], are_means=True) if wide.any() else None


def _mean_line(
    buckets: ViewBuckets, metric: Metric, label: str, color: str, view: View
) -> Line | None:
    """Returns what `metric_line` does, but with each bucket's mean in place of its extremes."""
    if (placed := buckets.placed(metric)) is None:
        return None
    curve, edges, to_x = placed
    if not len(ends := curve.pick(edges[[0, -1]])):
        return None
    count = int(ends[-1] - ends[0]) + 1
    rows = ends[0] + even_rows(count, min(count, MAX_SAMPLED_ROWS))
    at = curve.at(rows)
    kept = at <= np.minimum.accumulate(at[::-1])[::-1]  # of steps done twice, the later pass
    at, y = at[kept], curve.values[rows[kept]]
    y = np.where(np.isfinite(y), y, np.nan)
    if view.smoothing and is_dense(metric):
        y = smoothed(y, view.smoothing ** (count / len(rows)))
    if are_means := len(y) > POINTS:
        bounds = np.unique([0, *at.searchsorted(edges[1:-1]), len(y)])
        first, last = at[0], at[-1]
        at, y = (np.add.reduceat(each, bounds[:-1]) / np.diff(bounds) for each in (at, y))
        at[0], at[-1] = first, last
    step_name = metric.series.step_key
    return Line(label, color, LinePoints(to_x(at), y, step_name=step_name, are_means=are_means))
