"""The lines of the workspace's curves: each run in full, or means of runs and of groups."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from wattline.columns.column import Floats
from wattline.components.chart.axes import may_be_log
from wattline.components.chart.buckets import LinePoints
from wattline.components.chart.figure import Screen
from wattline.components.chart.rows import Line
from wattline.components.chart.view import View
from wattline.components.workspace.state import GREY, Workspace
from wattline.components.workspace.thinning import POINTS, RunCurves, full_run, thin_run
from wattline.reports.compare import MAX_RUNS
from wattline.reports.sweep import SweepRun
from wattline.server.site import current_site

Points = tuple[Floats, Floats]  # x, which rises, and y

CROWD_POINTS = 2_000  # for all its lines together
MIN_POINTS = 40
AXES_AT_ONCE = 6


def in_full(workspace: Workspace) -> bool:
    """Whether the runs are few and separate, so that each is drawn with every spike."""
    return len(workspace.sweep.groups) <= MAX_RUNS and not workspace.sweep.grouped


def load_curves(
    workspace: Workspace, runs: Iterable[SweepRun], view: View, kinds: list[str], screen: Screen
) -> dict[SweepRun, RunCurves]:
    """Returns the curves of the runs that have the view's axis. `kinds` are the axes on offer."""
    shown, library = (view.axis, view.log_x and may_be_log(view.axis)), current_site().library
    every = tuple((it, log) for it in kinds[:AXES_AT_ONCE] for log in {False, may_be_log(it)})
    view, found = View(range=view.range, rows=view.rows, smoothing=view.smoothing), {}
    for run in runs:
        listed = workspace.listed[run.id]
        if in_full(workspace):
            found[run] = full_run(library, run.id, shown, view, screen.bucket_count)
        else:
            lasts = listed.run and not listed.run.growing and not view.range
            axes = every if lasts and shown in every else (shown,)
            found[run] = thin_run(library, run.id, listed.revision, axes, view)[shown]
    return {run: curves for run, curves in found.items() if curves}


def group_lines(workspace: Workspace, lines: dict[SweepRun, Line], screen: Screen) -> list[Line]:
    """Makes a row's lines from its runs': each group's mean, and dotted the runs it leaves out.

    Groups beyond the best few share one grey trace.
    """
    colored: list[Line] = []
    grey: list[Line] = []
    for group in dict.fromkeys([*workspace.color_numbers, *workspace.sweep.groups]):
        color = workspace.color(group, screen.palette)
        drawn = colored if group in workspace.color_numbers else grey
        if counted := [lines[run] for run in group.counted if run in lines]:
            drawn.append(
                replace(_mean_of(counted), label=workspace.short(group.label), color=color)
            )
        for run in group.runs:
            if run.left_out and run in lines:
                label = f"{workspace.short(run.name)} ({run.left_out})"
                drawn.append(replace(lines[run], label=label, color=color, dotted=True))
    colored.sort(key=lambda line: line.dotted)
    return colored + ([_crowd_line(grey, GREY)] if grey else [])


def scaled(line: Line, divisor: int) -> Line:
    if divisor == 1:
        return line
    raw = line.raw and replace(line.raw, y=line.raw.y / divisor)
    return replace(line, points=replace(line.points, y=line.points.y / divisor), raw=raw)


def _mean_of(lines: Sequence[Line]) -> Line:
    if len(lines) == 1:
        return lines[0]
    x, mean, sd = mean_and_deviation([(line.points.x, line.points.y) for line in lines])
    return Line("", "", LinePoints(x, mean), sd=sd)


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
