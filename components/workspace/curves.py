"""The runs' curves on one axis, each counted from its job's start.

Up to ten separate runs are drawn in full, as on their own pages. Hundreds cannot stay open, so
groups and crowds are drawn from a few cached means of each curve, with a band that holds spikes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from wattline.analysis.metrics.metric import prominence
from wattline.analysis.scores.ranking import divisors, pick_metric
from wattline.analysis.timeline import Metric
from wattline.columns.arrays import Floats, enclosing, even_rows
from wattline.columns.series import smoothed
from wattline.components.chart.axes import Axis, count_kind, may_be_log
from wattline.components.chart.buckets import LinePoints, ViewBuckets
from wattline.components.chart.figure import Figure, Screen, key_trace
from wattline.components.chart.rows import (
    GPU_ROWS,
    SUMMABLE,
    Line,
    Row,
    gpu_row,
    is_dense,
    metric_line,
    metric_title,
    row_of,
)
from wattline.components.chart.run_figure import base_figure
from wattline.components.chart.ticks import axis_title
from wattline.components.chart.view import View
from wattline.components.workspace.state import GREY, MAX_DRAWN_RUNS, Workspace
from wattline.reports.compare import MAX_RUNS
from wattline.reports.summary import mean_power_w
from wattline.reports.sweep import SweepRun
from wattline.server.access import open_run
from wattline.server.site import current_site
from wattline.store.library import Library, summed_curve

MAX_KEYS = 24
POINTS = 160
MAX_SAMPLED_ROWS = 2**15
KEPT_RUNS = 1_200
CROWD_POINTS = 2_000  # for all its lines together
MIN_POINTS = 40
AXES_AT_ONCE = 6

Scaled = tuple[str, bool]  # a kind of axis, and whether it is logarithmic


class RunCurves(NamedTuple):
    """One run's range on an axis, and its lines, which have no label or colour yet."""

    span: tuple[float, float]
    lines: dict[tuple[str, str], Line]  # by row and split; a GPU's row has no split


class SweepCurves:
    """Chooses the axis and the rows for the workspace's chart, and draws its figure."""

    def __init__(self, workspace: Workspace, screen: Screen) -> None:
        self._workspace, self._sweep, self._screen = workspace, workspace.sweep, screen
        self.view = View.parse(workspace.query_text)
        self.legend: list[tuple[str, str, bool]] = []  # of the figure: label, colour, is dotted
        read = self._sweep.read
        runs = [run for group in self._sweep.best_first for run in group.runs if run in read]
        self._summaries = {run: read[run] for run in runs[:MAX_DRAWN_RUNS]}
        self._in_full = len(self._sweep.groups) <= MAX_RUNS and not self._sweep.grouped

    @cached_property
    def axes(self) -> tuple[list[str], str | None]:
        """The axes that some run has, and the one to draw: by default, the one that most have."""
        summaries = self._summaries.values()
        counts: dict[str, float] = {
            "elapsed": sum(each.duration_s is not None for each in summaries),
            "step": sum(bool(each.scores) or "step" in each.unit_energy_j for each in summaries),
            "energy": sum(each.energy_j is not None for each in summaries),
        }
        kinds = [kind for kind, count in counts.items() if count]
        # Steps are the safer choice where a time is only estimated, and seeds line up on them.
        counts["elapsed"] -= sum(each.duration_estimated for each in summaries)
        counts["step"] += 0.5 * (not self._in_full)
        default = max(kinds, key=counts.__getitem__, default=None)
        logged = Counter(name for each in summaries for name in sorted(each.count_names))
        kinds += [count_kind(name) for name, _ in logged.most_common()]
        return kinds, next((kind for kind in kinds if kind == self.view.axis), default)

    @cached_property
    def rows(self) -> tuple[dict[str, str], list[str]]:
        """The title of every row that some run has, and the rows to draw."""
        summaries, sweep = self._summaries.values(), self._sweep
        held = {quantity for summary in summaries for quantity in summary.quantities}
        titles = {row: title for row, (title, _) in GPU_ROWS.items() if row in held}
        scores = {key[0]: score for summary in summaries for key, score in summary.scores.items()}
        order = {k: ((-1, 1, 0).index(it.direction), prominence(k)) for k, it in scores.items()}
        for row in sorted(scores, key=order.__getitem__):
            titles[row_of(row)] = metric_title(scores[row].name)
        losses = [row for row, ranking in sweep.rankings.items() if ranking.direction < 0]
        usual = sorted(losses, key=prominence)[:1] + ([sweep.ranking.row] if sweep.ranking else [])
        default = {"power_w", *map(row_of, usual or list(scores)[:2])}
        wanted = default if self.view.rows is None else self.view.rows
        shown = [row for row in titles if row in wanted]
        return titles, shown if shown or self.view.rows is not None else list(titles)[:1]

    def figure(self) -> Figure | None:
        if (kind := self.axes[1]) is None:
            return None
        view = replace(self.view, axis=kind, rows=tuple(self.rows[1]))
        if not (runs := {run: it for run in self._summaries if (it := self._load(run, view))}):
            return None
        axis = Axis(open_run(next(iter(runs)).id).timeline, kind, job_only=True, log=view.log_x)
        span = enclosing(curves.span for curves in runs.values())
        buckets = ViewBuckets(axis, *view.range_of(span, axis.log), self._screen.bucket_count)
        rows = [replace(row, has_legend=False) for row in self._rows(runs)]
        figure = base_figure(rows, buckets, self._screen, self._x_title(axis))
        keys = {(line.label, line.color, line.dotted): 0 for row in rows for line in row.lines}
        self.legend = list(keys)[:MAX_KEYS]
        symbols = {True: "line-ew-open", False: "circle"}  # in a picture's legend
        key = [key_trace(label, color, symbols[dotted]) for label, color, dotted in self.legend]
        figure.meta |= {"span": span, "job": span, "key": key}
        return figure

    def _load(self, run: SweepRun, view: View) -> RunCurves | None:
        """Returns a run's curves, or None if it lacks the view's axis."""
        shown, library = (view.axis, view.log_x and may_be_log(view.axis)), current_site().library
        view = View(range=view.range, rows=view.rows, smoothing=view.smoothing)
        if self._in_full:
            return _Reducer(library, run.id, view, self._screen.bucket_count).along(shown)
        listed, kinds = self._workspace.listed[run.id], self.axes[0][:AXES_AT_ONCE]
        every = tuple((it, log) for it in kinds for log in {False, may_be_log(it)})
        lasts = listed.run and not listed.run.growing and not view.range
        axes = every if lasts and shown in every else (shown,)
        return _thin_run(library, run.id, listed.revision, axes, view)[shown]

    def _x_title(self, axis: Axis) -> str:
        summaries, total = self._summaries.values(), len(self._sweep.read)
        parts = ["Elapsed time" if axis.kind == "elapsed" else axis_title(axis)]
        if axis.kind == "elapsed" and (estimated := sum(s.duration_estimated for s in summaries)):
            parts[0] += ", estimated" + " for some runs" * (estimated < len(summaries))
        if self._sweep.grouped:
            parts.append("Bands are ± 1 sd")
        if len(summaries) < total:
            parts.append(f"The best {len(summaries):,} of {total:,} runs")
        return " · ".join(filter(None, [*parts, self._sweep.simulated_remark]))

    def _rows(self, runs: dict[SweepRun, RunCurves]) -> Iterator[Row]:
        (titles, shown), summaries = self.rows, self._summaries
        for row in shown:
            # Each split has a row, so that a colour always means a run or a group.
            for split in [""] if row in GPU_ROWS else ["train", "eval"]:
                scores = [summary.scores.get((row, split)) for summary in summaries.values()]
                scales = divisors(row, scores, [summary.config for summary in summaries.values()])
                lines = {
                    run: line.divided(scale) if scale > 1 else line
                    for run, scale in zip(summaries, scales, strict=True)
                    if run in runs and (line := runs[run].lines.get((row, split)))
                }
                drawn = self._group_lines(lines)
                remarks = [f"{len(lines)} of {len(summaries)} runs" * (len(lines) < len(summaries))]
                step_names = sorted({line.points.step_name for line in lines.values()})
                if self.axes[1] == "step" and len(step_names) > 1:
                    remarks.append(f"by {' or '.join(step_names)}")
                if any(line.points.are_means for line in lines.values()):
                    remarks.append("local means; outer bands hold the lows and highs")
                if any(score and score.split_guessed for score in scores):
                    remarks.append("split guessed")
                if max(scales) > 1:
                    remarks.append("percent as fractions")
                if row in GPU_ROWS and any(each.gpu_count > 1 for each in summaries.values()):
                    remarks.append("GPUs summed" if row in SUMMABLE else "each run's first GPU")
                remark = "; ".join(filter(None, remarks))
                if row in GPU_ROWS:
                    yield replace(gpu_row(row, drawn), remark=remark, compact=True)
                elif drawn:
                    title = f"{titles[row]}, {split}"
                    yield Row(title, "", drawn, remark=remark, log_y=self.view.log_y)

    def _group_lines(self, lines: dict[SweepRun, Line]) -> list[Line]:
        """Makes a row's lines: each group's mean, and dotted the runs that it leaves out.

        Groups beyond the best few share one grey trace.
        """
        workspace = self._workspace
        colored: list[Line] = []
        grey: list[Line] = []
        for group in dict.fromkeys([*workspace.color_numbers, *workspace.sweep.groups]):
            color = workspace.color(group)
            drawn = colored if group in workspace.color_numbers else grey
            if counted := [lines[run] for run in group.counted if run in lines]:
                mean = _mean_of(counted, with_reach=drawn is colored)
                drawn.append(replace(mean, label=workspace.short(group.label), color=color))
            for run in group.runs:
                if run.left_out and run in lines:
                    label = f"{workspace.short(run.name)} ({run.left_out})"
                    line = _mean_of([lines[run]], with_reach=drawn is colored)
                    drawn.append(replace(line, label=label, color=color, dotted=True))
        colored.sort(key=lambda line: line.dotted)
        return colored + ([_crowd_line(grey)] if grey else [])


@lru_cache(maxsize=KEPT_RUNS)
def _thin_run(
    library: Library, run_id: str, revision: str | None, axes: tuple[Scaled, ...], view: View
) -> dict[Scaled, RunCurves | None]:
    """Returns a run's means along each of these axes.

    Opening the run is what takes time, so ask for all the axes that may be wanted later; the
    result is then stored too. `revision` keeps the cached results of a changed run apart.
    """

    def compute() -> dict[Scaled, RunCurves | None]:
        return dict(zip(axes, map(_Reducer(library, run_id, view).along, axes), strict=True))

    key = "thin", revision, axes, view
    return library.view_cache.stored(key, compute) if len(axes) > 1 else compute()


class _Reducer:
    """Reduces a run's curves to the lows and highs of `bucket_count` buckets.

    With no count, a line has about POINTS means, and its lows and highs are its `raw` points.
    """

    def __init__(self, library: Library, run_id: str, view: View, bucket_count: int = 0) -> None:
        opened = library.open(run_id)
        self._timeline = timeline = opened.timeline.without_unmatched_logs()
        self._view, self._bucket_count = view, bucket_count
        self._readings = {}
        self._metrics: dict[tuple[str, str], Metric] = {}
        for row in view.rows or ():
            # The sum over the run's GPUs, or the first GPU's readings of what has no sum.
            gpus = [gpu for gpu in timeline.gpus if row in GPU_ROWS and gpu.curves(row)]
            if gpus[1:] and row in SUMMABLE:
                total = summed_curve(library.tables, replace(opened, timeline=timeline), row)
                self._readings[row] = gpus, [total] if total else []
            elif gpus:
                self._readings[row] = gpus[:1], gpus[0].curves(row)
            # Of several series, the one that is ranked is drawn, or else the longest.
            for it in sorted(timeline.metrics, key=lambda it: -len(it.series)):
                if row_of(it.row) == row and (row, it.id.split) not in self._metrics:
                    ranked = it.id.split == "eval" and pick_metric(timeline, it.row, "eval")
                    self._metrics[row, it.id.split] = ranked or it

    def along(self, shown: Scaled) -> RunCurves | None:
        if not (axis := Axis(self._timeline, shown[0], job_only=True, log=shown[1])).usable:
            return None
        view, count = self._view, self._bucket_count
        buckets = ViewBuckets(axis, *view.range_of(axis.span, axis.log), count or POINTS)
        lines = {(row, ""): self._gpu_line(buckets, row) for row in self._readings}
        reduce = partial(metric_line, label="", color="") if count else _means
        lines |= {key: reduce(buckets, it, view=view) for key, it in self._metrics.items()}
        return RunCurves(axis.span, {key: line for key, line in lines.items() if line})

    def _gpu_line(self, buckets: ViewBuckets, quantity: str) -> Line | None:
        gpus, curves = self._readings[quantity]
        group = self._timeline.group_of(gpus[0].parts[0].placement)
        extremes = buckets.readings(curves, group, 2) if curves else None
        if self._bucket_count:
            return Line("", "", extremes) if extremes else None
        edges = buckets.edges(group)
        if quantity == "power_w" and self._timeline.meter:
            y = mean_power_w(self._timeline, edges)
        else:
            y = np.sum([it.nearest(quantity, (edges[:-1] + edges[1:]) / 2) for it in gpus], axis=0)
        x = buckets.axis.to_x(edges, group)
        wide = np.diff(x) > 0
        means = LinePoints((x[:-1] + x[1:])[wide] / 2, y[wide], are_means=True)
        return Line("", "", means, extremes) if wide.any() else None


def _means(buckets: ViewBuckets, metric: Metric, view: View) -> Line | None:
    """Returns what `metric_line` does, but with each bucket's mean in place of its extremes."""
    if (placed := buckets.placed(metric)) is None:
        return None
    curve, edges, to_x = placed
    if not len(picked := curve.pick(edges)):
        return None
    count = int(picked[-1] - picked[0]) + 1
    rows = picked[0] + even_rows(count, min(count, MAX_SAMPLED_ROWS))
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
    means = LinePoints(to_x(at), y, step_name=metric.series.step_key, are_means=are_means)
    extremes = LinePoints(to_x(curve.at(picked)), curve.values[picked]) if are_means else None
    return Line("", "", means, extremes)


def _mean_of(lines: Sequence[Line], with_reach: bool) -> Line:
    """Returns the mean of some runs' lines, with the lows and highs that their own means hide."""
    line, extremes = lines[0], [it.raw for it in lines if it.raw and it.points.are_means]
    if lines[1:]:
        x, mean, sd = mean_and_deviation([(it.points.x, it.points.y) for it in lines])
        line = Line("", "", LinePoints(x, mean), sd=sd)
    if not (extremes and with_reach):
        return line
    x, y = np.hstack([(it.x, it.y) for it in extremes])
    nearest = np.searchsorted((line.points.x[:-1] + line.points.x[1:]) / 2, x[np.isfinite(y)])
    low, high = reach = np.array([line.points.y] * 2)
    np.fmin.at(low, nearest, y[np.isfinite(y)])
    np.fmax.at(high, nearest, y[np.isfinite(y)])
    return replace(line, raw=None, reach=reach)


def mean_and_deviation(curves: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats, Floats]:
    """Returns x, and the mean and sample standard deviation of the curves that reach each x.

    A curve is its x, which rises, and its y.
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


def _crowd_line(lines: Sequence[Line]) -> Line:
    """Joins many lines with breaks between them, as plotly is slow with many traces."""

    lengths = [len(line.points.x) for line in lines]
    most = max(CROWD_POINTS // len(lines), MIN_POINTS)
    rows = {n: np.linspace(0, n - 1, min(n, most)).round().astype(int) for n in set(lengths)}

    def joined(arrays: Sequence[Floats]) -> Floats:
        return np.concatenate([part for it in arrays for part in (it[rows[len(it)]], [np.nan])])

    x, y = joined([it.points.x for it in lines]), joined([it.points.y for it in lines])
    sd = joined([it.points.y * np.nan if it.sd is None else it.sd for it in lines])
    ends = np.cumsum([len(rows[length]) + 1 for length in lengths]).tolist()
    parts = [(line.label, end) for line, end in zip(lines, ends, strict=True)]
    banded = any(line.sd is not None for line in lines)
    return Line("Others", GREY, LinePoints(x, y), sd=sd if banded else None, parts=parts)
