"""The lines of the workspace's curves: each run in full, or means of runs and of groups."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from wattline.analysis.timeline.shared_logs import without_unmatched_logs
from wattline.columns.column import Floats
from wattline.components.chart.axes import Axis, may_be_log
from wattline.components.chart.buckets import LinePoints, ViewBuckets
from wattline.components.chart.figure import Screen
from wattline.components.chart.rows import (
    GPU_ROWS,
    SUMMABLE,
    Line,
    metric_line,
)
from wattline.components.chart.run_figure import buckets_for
from wattline.components.chart.view import View
from wattline.components.workspace.state import GREY, Workspace
from wattline.components.workspace.thinning import (
    Points,
    ThinRun,
    mean_and_deviation,
    shown_metric,
    thin_run,
    with_scales,
)
from wattline.reports.sweep import SweepRun
from wattline.server.access import open_run
from wattline.server.site import current_site
from wattline.store.library import summed_curve

CROWD_POINTS = 2_000  # for all its lines together
MIN_POINTS = 40
AXES_AT_ONCE = 6


class _RunLines:
    """What the two ways of drawing runs share.

    `view` names the axis and the rows. Call `load` once with the kinds of axis on offer; it returns
    each run's range on the view's. Then `row` returns a row's lines and the remarks above it.
    """

    def __init__(
        self, workspace: Workspace, runs: Iterable[SweepRun], view: View, screen: Screen
    ) -> None:
        self.workspace, self.runs, self.view, self.screen = workspace, list(runs), view, screen

    def label(self, run: SweepRun) -> str:
        return self.workspace.short(run.name) + (f" ({run.left_out})" if run.left_out else "")

    def color(self, run: SweepRun) -> str:
        return self.workspace.color(self.workspace.group_of[run], self.screen.palette)

    def remarks(self, drawn: int, step_keys: set[str]) -> list[str]:
        mixed = self.view.axis == "step" and len(step_keys) > 1
        return [
            f"{drawn} of {len(self.runs)} runs" if drawn < len(self.runs) else "",
            f"by {' or '.join(sorted(step_keys))}" if mixed else "",
        ]


class FullLines(_RunLines):
    """Draws each run from its own columns, as its page does."""

    def load(self, _kinds: list[str]) -> dict[SweepRun, tuple[float, float]]:
        self._opened = {r: open_run(r.id) for r in self.workspace.sweep.runs if r in self.runs}
        timelines = {run: without_unmatched_logs(it.timeline) for run, it in self._opened.items()}
        kind, log = self.view.axis, self.view.log_x
        axes = {run: Axis(it, kind, job_only=True, log=log) for run, it in timelines.items()}
        self._axes = {run: axis for run, axis in axes.items() if axis.usable}
        self._buckets: dict[SweepRun, ViewBuckets] = {}
        return {run: axis.span for run, axis in self._axes.items()}

    def row(
        self, row: str, split: str, scales: dict[SweepRun, int], shown: tuple[float, float]
    ) -> tuple[list[Line], list[str]]:
        lines, step_keys = [], set()
        for run, axis in self._axes.items():
            buckets = self._buckets.setdefault(run, buckets_for(axis, *shown, self.screen))
            if row in GPU_ROWS:
                if points := self._readings(run, buckets, row):
                    lines.append(Line(self.label(run), self.color(run), points))
            elif (metric := shown_metric(axis.timeline, row, split)) and (
                line := metric_line(buckets, metric, self.label(run), self.color(run), self.view)
            ):
                lines.append(_scaled(line, scales[run]))
                step_keys.add(str(metric.series.step_key))
        return lines, self.remarks(len(lines), step_keys)

    def _readings(self, run: SweepRun, buckets: ViewBuckets, quantity: str) -> LinePoints | None:
        opened = replace(self._opened[run], timeline=buckets.axis.timeline)
        if not (gpus := [gpu for gpu in opened.timeline.gpus if gpu.curves(quantity)]):
            return None
        curves = gpus[0].curves(quantity)
        if len(gpus) > 1 and quantity in SUMMABLE:
            total = summed_curve(current_site().library.tables, opened, quantity)
            curves = [total] if total else []
        group = opened.timeline.group_of(gpus[0].parts[0].placement)
        return buckets.readings(curves, group, 2) if curves else None


class ThinLines(_RunLines):
    """Draws each group's mean and its band. Groups beyond the best few share one grey trace."""

    def load(self, kinds: list[str]) -> dict[SweepRun, tuple[float, float]]:
        shown = self.view.axis, self.view.log_x and may_be_log(self.view.axis)
        every = with_scales(kinds[:AXES_AT_ONCE])
        view = View(range=self.view.range, rows=self.view.rows, smoothing=self.view.smoothing)
        self._thin: dict[SweepRun, ThinRun] = {}
        for run in self.runs:
            listed = self.workspace.listed[run.id]
            lasts = listed.run and not listed.run.growing and not view.range
            axes = every if lasts and shown in every else (shown,)
            found = thin_run(current_site().library, run.id, listed.revision, axes, view)
            if shown in found:
                self._thin[run] = found[shown]
        return {run: thin.span for run, thin in self._thin.items()}

    def row(
        self, row: str, split: str, scales: dict[SweepRun, int], _shown: tuple[float, float]
    ) -> tuple[list[Line], list[str]]:
        key, workspace = (row, split), self.workspace
        holders = {run: thin for run, thin in self._thin.items() if key in thin.curves}
        curves = {run: thin.curves[key] for run, thin in holders.items()}
        curves |= {r: (x, y / scales[r]) for r, (x, y) in curves.items() if scales[r] != 1}
        colored, grey = [], []
        for group in dict.fromkeys([*workspace.color_numbers, *workspace.sweep.groups]):
            color = workspace.color(group, self.screen.palette)
            lines = []
            if counted := [curves[run] for run in group.counted if run in curves]:
                lines.append(_group_line(workspace.short(group.label), color, counted))
            for run in group.runs:
                if run.left_out and run in curves:
                    line = Line(self.label(run), color, LinePoints(*curves[run]), dotted=True)
                    lines.append(line)
            if group in workspace.color_numbers:
                colored += lines
            else:
                grey += lines
        colored.sort(key=lambda line: line.dotted)
        step_keys = {thin.step_keys[key] for thin in holders.values() if key in thin.step_keys}
        means = "local means" if any(key in thin.thinned for thin in holders.values()) else ""
        crowd = [_crowd_line(grey, GREY)] if grey else []
        return colored + crowd, [*self.remarks(len(holders), step_keys), means]


def _scaled(line: Line, divisor: int) -> Line:
    raw = line.raw and replace(line.raw, y=line.raw.y / divisor)
    return replace(line, points=replace(line.points, y=line.points.y / divisor), raw=raw)


def _group_line(label: str, color: str, curves: Sequence[Points]) -> Line:
    if len(curves) == 1:
        return Line(label, color, LinePoints(*curves[0]))
    x, mean, sd = mean_and_deviation(curves)
    return Line(label, color, LinePoints(x, mean), sd=sd)


def _crowd_line(lines: Sequence[Line], color: str) -> Line:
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
    return Line("Others", color, LinePoints(x, y), sd=sd if banded else None, parts=parts)
