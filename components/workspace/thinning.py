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
from wattline.columns.column import Floats
from wattline.columns.smoothing import smoothed
from wattline.components.chart.axes import Axis, AxisKind, by_step
from wattline.components.chart.rows import GPU_ROWS, MIN_SMOOTHED_POINTS, SUMMABLE, row_of
from wattline.store.library import Library

POINTS = 160
MAX_SAMPLED_ROWS = 2**15
KEPT_RUNS = 2_000

Range = tuple[float, float]
Points = tuple[Floats, Floats]  # x, which rises, and y


@dataclass(frozen=True)
class ThinView:
    kind: AxisKind
    range: Range | None
    rows: tuple[str, ...]
    smoothing: float


@dataclass(frozen=True)
class ThinRun:
    span: Range
    curves: dict[tuple[str, str], Points]  # by row and split; a GPU's row has no split
    step_keys: dict[tuple[str, str], str]  # what each metric's steps count
    thinned: set[tuple[str, str]]  # the curves whose points are means


def shown_metric(timeline: Timeline, row: str, split: str) -> Metric | None:
    """Returns the series to draw for a run that has several of this row and split."""
    metrics = [m for m in timeline.metrics if row_of(m.row) == row and m.id.split == split]
    metric = max(metrics, key=lambda m: len(m.series), default=None)
    return pick_metric(timeline, metric.row, split) if metric and split == "eval" else metric


@lru_cache(maxsize=KEPT_RUNS)
def thin_run(
    library: Library, run_id: str, revision: str | None, lasting: bool, view: ThinView
) -> ThinRun | None:
    """Returns a run's curves with at most POINTS points each, or None if it lacks the x axis.

    `revision` keeps the cached results of a changed run apart. Set `lasting` for a finished run,
    whose result is also worth storing.
    """

    def compute() -> tuple[ThinRun | None]:
        axis = Axis(without_unmatched_logs(library.open(run_id).timeline), view.kind, job_only=True)
        return (_thin(axis, view) if axis.usable else None,)

    if lasting and view.range is None:
        return library.view_cache.stored(("thin", revision, view), compute)[0]
    return compute()[0]


def _thin(axis: Axis, view: ThinView) -> ThinRun:
    run = ThinRun(axis.span, {}, {}, set())
    for row in view.rows:
        if row in GPU_ROWS:
            if points := _readings(axis, row, view.range or axis.span):
                run.curves[row, ""] = points
                run.thinned.add((row, ""))
            continue
        for split in ("train", "eval"):
            metric = shown_metric(axis.timeline, row, split)
            if metric and (axis.kind != "energy" or axis.timeline.joined(metric)):
                points, rows_each = _metric(axis, metric, view.range or axis.span)
                if not len(points[0]):
                    continue
                averaged = split == "eval" or metric.id.per == "epoch"
                if view.smoothing and not averaged and len(metric.series) >= MIN_SMOOTHED_POINTS:
                    points = points[0], smoothed(points[1], view.smoothing**rows_each)
                run.curves[row, split] = points
                run.step_keys[row, split] = metric.series.step_key
                if rows_each > 1:
                    run.thinned.add((row, split))
    return run


def _readings(axis: Axis, quantity: str, shown: Range) -> Points | None:
    timeline = axis.timeline
    if not (gpus := [gpu for gpu in timeline.gpus if gpu.curves(quantity)]):
        return None
    group = timeline.group_of(gpus[0].parts[0].placement)
    edges = axis.edges(*shown, POINTS, group)
    if quantity == "power_w" and timeline.meter:
        covered_s = np.diff(timeline.meter.covered_s(edges))
        y = np.diff(timeline.meter.energy_j(edges)) / np.where(covered_s > 1e-9, covered_s, np.nan)
    else:
        counted = gpus if quantity in SUMMABLE else gpus[:1]
        y = np.sum([gpu.nearest(quantity, (edges[:-1] + edges[1:]) / 2) for gpu in counted], axis=0)
    x = axis.to_x(edges, group)
    wide = np.diff(x) > 0
    return (((x[:-1] + x[1:]) / 2)[wide], y[wide]) if wide.any() else None


def _metric(axis: Axis, metric: Metric, shown: Range) -> tuple[Points, float]:
    """Returns the metric's points in a range, and how many of its rows each stands for."""
    group = axis.timeline.group_of(metric.placement)
    curve = by_step(metric) if axis.kind == "step" else metric.curve
    ends = curve.pick(np.array(shown if axis.kind == "step" else axis.window(*shown, group)))
    if not len(ends):
        return (np.empty(0), np.empty(0)), 1
    count = int(ends[-1] - ends[0]) + 1
    rows = np.linspace(ends[0], ends[-1], min(count, MAX_SAMPLED_ROWS)).round().astype(np.int64)
    at = curve.at(rows)
    kept = at <= np.minimum.accumulate(at[::-1])[::-1]  # of steps done twice, the later pass
    at, y = at[kept], curve.values[rows[kept]]
    y = np.where(np.isfinite(y), y, np.nan)
    if len(y) > POINTS:
        starts = np.linspace(0, len(y), POINTS + 1).astype(np.int64)
        first, last = at[0], at[-1]
        at, y = (np.add.reduceat(each, starts[:-1]) / np.diff(starts) for each in (at, y))
        at[0], at[-1] = first, last
    x = at if axis.kind == "step" else axis.to_x(at, group)
    return (x, y), count / POINTS if len(rows) > POINTS else 1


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
