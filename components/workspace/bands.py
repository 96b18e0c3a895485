"""The lines that stand for several runs: a group's mean in its band, and a crowd as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wattline.columns.column import Floats
from wattline.components.chart.buckets import LinePoints
from wattline.components.chart.rows import Line
from wattline.components.workspace.thinning import Points, mean_and_deviation

CROWD_POINTS = 2_000  # for all its lines together
MIN_POINTS = 40


def scaled(line: Line, divisor: int) -> Line:
    raw = line.raw and replace(line.raw, y=line.raw.y / divisor)
    return replace(line, points=replace(line.points, y=line.points.y / divisor), raw=raw)


def group_line(label: str, color: str, curves: Sequence[Points]) -> Line:
    if len(curves) == 1:
        return Line(label, color, LinePoints(*curves[0]))
    x, mean, sd = mean_and_deviation(curves)
    return Line(label, color, LinePoints(x, mean), sd=sd)


def crowd_line(lines: Sequence[Line], color: str) -> Line:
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
