"""Reduces a run's curves to a few means each, and averages such curves over a group.

Hundreds of runs cannot stay open, so these are what is cached and drawn for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wattline.analysis.scores.ranking import pick_metric
from wattline.analysis.timeline import Metric, Timeline
from wattline.analysis.timeline.shared_logs import without_unmatched_logs
from wattline.columns.arrays import even_rows
from wattline.columns.column import Floats
from wattline.columns.smoothing import smoothed
from wattline.components.chart.axes import Axis, may_be_log
from wattline.components.chart.buckets import ViewBuckets
from wattline.components.chart.rows import GPU_ROWS, MIN_SMOOTHED_POINTS, SUMMABLE, row_of
from wattline.components.chart.view import View
from wattline.store.library import Library

POINTS = 160
MAX_SAMPLED_ROWS = 2**15
KEPT_RUNS = 1_200

Points = tuple[Floats, Floats]  # x, which rises, and y
Scaled = tuple[str, bool]  # a kind of axis, and whether it is logarithmic


@dataclass(frozen=True)
class ThinRun:
    """One run's curves along one axis. Each has at most about POINTS points."""

    span: tuple[float, float]
    curves: dict[tuple[str, str], Points]  # by row and split; a GPU's row has no split
    step_keys: dict[tuple[str, str], str]  # what each metric's steps count
    thinned: set[tuple[str, str]]  # the curves whose points are means


def with_scales(kinds: Sequence[str]) -> tuple[Scaled, ...]:
    return tuple((it, log) for it in kinds for log in (False, True) if may_be_log(it) or not log)


def shown_metric(timeline: Timeline, row: str, split: str) -> Metric | None:
    """Returns the series to draw for a run that has several of this row and split."""
    metrics = [m for m in timeline.metrics if row_of(m.row) == row and m.id.split == split]
    metric = max(metrics, key=lambda m: len(m.series), default=None)
    return pick_metric(timeline, metric.row, split) if metric and split == "eval" else metric


@lru_cache(maxsize=KEPT_RUNS)
def thin_run(
    library: Library, run_id: str, revision: str | None, axes: tuple[Scaled, ...], view: View
) -> dict[Scaled, ThinRun]:
    """Returns a run's curves along each of these axes that it has.

    Opening the run is what takes time, so ask for all the axes that may be wanted later; the
    result is then stored too. `revision` keeps the cached results of a changed run apart.
    """

    def compute() -> dict[Scaled, ThinRun]:
        timeline = without_unmatched_logs(library.open(run_id).timeline)
        wanted = [Axis(timeline, kind, job_only=True, log=log) for kind, log in axes]
        return {(axis.kind, axis.log): _thin(axis, view) for axis in wanted if axis.usable}

    key = "thin", revision, axes, view
    return library.view_cache.stored(key, compute) if len(axes) > 1 else compute()


def _thin(axis: Axis, view: View) -> ThinRun:
    run = ThinRun(axis.span, {}, {}, set())
    buckets = ViewBuckets(axis, *view.range_of(axis.span, axis.log), POINTS)
    for row in view.rows or ():
        if row in GPU_ROWS:
            if points := _readings(buckets, row):
                run.curves[row, ""] = points
                run.thinned.add((row, ""))
            continue
        for split in ("train", "eval"):
            metric = shown_metric(axis.timeline, row, split)
            if metric and (found := _metric(buckets, metric, view.smoothing)):
                run.curves[row, split], is_thinned = found
                run.step_keys[row, split] = metric.series.step_key
                if is_thinned:
                    run.thinned.add((row, split))
    return run


def _readings(buckets: ViewBuckets, quantity: str) -> Points | None:
    axis, timeline = buckets.axis, buckets.axis.timeline
    if not (gpus := [gpu for gpu in timeline.gpus if gpu.curves(quantity)]):
        return None
    group = timeline.group_of(gpus[0].parts[0].placement)
    edges = buckets.edges(group)
    if quantity == "power_w" and timeline.meter:
        covered_s = np.diff(timeline.meter.covered_s(edges))
        y = np.diff(timeline.meter.energy_j(edges)) / np.where(covered_s > 1e-9, covered_s, np.nan)
    else:
        counted = gpus if quantity in SUMMABLE else gpus[:1]
        y = np.sum([gpu.nearest(quantity, (edges[:-1] + edges[1:]) / 2) for gpu in counted], axis=0)
    x = axis.to_x(edges, group)
    wide = np.diff(x) > 0
    return (((x[:-1] + x[1:]) / 2)[wide], y[wide]) if wide.any() else None


def _metric(buckets: ViewBuckets, metric: Metric, smoothing: float) -> tuple[Points, bool] | None:
    """Returns the metric's points in view, and whether they are the means of buckets."""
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
    averaged = metric.id.split == "eval" or metric.id.per == "epoch"
    if smoothing and not averaged and len(metric.series) >= MIN_SMOOTHED_POINTS:
        y = smoothed(y, smoothing ** (count / len(rows)))
    if is_thinned := len(y) > POINTS:
        bounds = np.unique([0, *at.searchsorted(edges[1:-1]), len(y)])
        first, last = at[0], at[-1]
        at, y = (np.add.reduceat(each, bounds[:-1]) / np.diff(bounds) for each in (at, y))
        at[0], at[-1] = first, last
    return (to_x(at), y), is_thinned


def mean_and_deviation(curves: Sequence[Points]) -> tuple[Floats, Floats, Floats]:
    """Returns x, and the mean and sample standard deviation of the curves that reach each x.

    No curve is carried past its end, and the deviation is NaN where fewer than two are left.
    """
    x = curves[0][0]
    if len({xs.tobytes() for xs, _ in curves}) == 1:
        values = np.array([y for _, y in curves])
    else:
        every = np.unique(np.concatenate([xs for xs, _ in curves]))
        ends = [end for xs, _ in curves[:POINTS] for end in (xs[0], xs[-1])]
        x = np.union1d(every[:: max(len(every) // POINTS, 1)], ends)
        values = np.array([np.interp(x, xs, y, left=np.nan, right=np.nan) for xs, y in curves])
    known = ~np.isnan(values)
    counts = known.sum(axis=0)
    with np.errstate(all="ignore"):
        mean = np.where(known, values, 0).sum(axis=0) / counts
        squares = np.where(known, (values - mean) ** 2, 0).sum(axis=0)
        return x, mean, np.where(counts > 1, np.sqrt(squares / (counts - 1)), np.nan)
