"""Curves reduced to the points that one view draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.timeline import Metric, TiedSources
from wattline.columns.column import Floats, Ints
from wattline.columns.curve import Curve
from wattline.columns.smoothing import smoothed_track
from wattline.components.chart.axes import Axis, by_step

MAX_MISSING_MARKS = 100
WIDTHS_PER_OCTAVE = 8


def _empty() -> Floats:
    return np.empty(0)


@dataclass(frozen=True)
class LinePoints:
    """Points in drawing order. A NaN in `y` breaks the line."""

    x: Floats
    y: Floats
    steps: Floats = field(default_factory=_empty)  # each point's step; metrics only
    missing_x: Floats = field(default_factory=_empty)  # where the source logged NaN
    step_name: str = "step"  # what `steps` count

    @property
    def isolated(self) -> Ints:
        """The indexes of the points that have a break on both sides."""
        drawn = np.pad(np.isfinite(self.y), 1)
        return np.flatnonzero(drawn[1:-1] & ~drawn[:-2] & ~drawn[2:])

    def values_within(self, start: float, end: float) -> Floats:
        """The values that show in a range, with those where the line crosses its ends."""
        x, y = self.x, self.y
        values = [y[(x >= start) & (x <= end)]]
        for edge in (start, end):
            if len(at := np.flatnonzero((x[:-1] < edge) & (x[1:] > edge))):
                values.append(y[at] + (y[at + 1] - y[at]) * (edge - x[at]) / (x[at + 1] - x[at]))
        shown = np.concatenate(values)
        return shown[np.isfinite(shown)]


class ViewBuckets:
    """The range of the x axis in view, cut into buckets that are a pixel or two wide."""

    def __init__(self, axis: Axis, start: float, end: float, count: int) -> None:
        self.axis, self.start, self.end, self.count = axis, start, end, count
        self._edges: dict[TiedSources | None, Floats] = {}

    def edges(self, group: TiedSources | None = None) -> Floats:
        """The buckets' edges on the run's timeline."""
        if group not in self._edges:
            self._edges[group] = self.axis.edges(self.start, self.end, self.count, group)
        return self._edges[group]

    def _grid(self, group: TiedSources, every: int = 1) -> Floats:
        """Returns the edges of a line's buckets, each `every` times the usual width.

        On a time axis the edges are multiples of a rounded width. So when a run grows, its earlier
        buckets keep their points, and a Patch need only send the new ones.
        """
        edges = self.edges(group)
        if not self.axis.is_timeline or not 0 < (width := edges[1] - edges[0]) < np.inf:
            return np.append(edges[:-1:every], edges[-1])
        width = every * 2 ** (np.round(np.log2(width) * WIDTHS_PER_OCTAVE) / WIDTHS_PER_OCTAVE)
        inner = width * np.arange(np.floor(edges[0] / width) + 1, np.ceil(edges[-1] / width))
        return np.concatenate([edges[:1], inner, edges[-1:]])

    def readings(self, curves: Sequence[Curve], group: TiedSources, every: int = 1) -> LinePoints:
        """Returns a GPU's readings as one line, with a break between the curves of its files."""
        edges = self._grid(group, every)
        parts = [
            _line_points(curve, curve.pick(edges), lambda times: self.axis.to_x(times, group))
            for curve in curves
        ]
        return LinePoints(
            np.concatenate([np.append(points.x, np.nan) for points in parts])[:-1],
            np.concatenate([np.append(points.y, np.nan) for points in parts])[:-1],
        )

    def highest(self, gpu: Gpu, quantity: str, group: TiedSources, every: int) -> Floats:
        """A GPU's highest reading in each bucket, for a heat map."""
        edges = self.edges(group)[::every]
        values = gpu.nearest(quantity, (edges[:-1] + edges[1:]) / 2)
        for curve in gpu.curves(quantity):
            rows = curve.pick(edges)
            buckets = np.searchsorted(edges, curve.at(rows), "right") - 1
            inside = (buckets >= 0) & (buckets < len(values))
            np.fmax.at(values, buckets[inside], curve.values[rows[inside]])
        return values

    def metric(self, metric: Metric, smoothing: float = 0.0) -> LinePoints | None:
        """A metric's points in view. None on the energy axis if it is not tied to the GPUs."""
        axis, series = self.axis, metric.series
        if axis.kind == "energy" and not axis.timeline.joined(metric):
            return None
        group = axis.timeline.group_of(metric.placement)
        to_x: Callable[[Floats], Floats] = partial(axis.to_x, group=group)
        if axis.kind == "step":
            curve, edges = by_step(metric), np.linspace(self.start, self.end, self.count + 1)
            to_x = np.asarray
        else:
            curve, edges = metric.curve, self._grid(group)
        if smoothing:
            curve = replace(curve, track=smoothed_track(series, smoothing))
        rows = curve.pick(edges)
        steps = series.keys(series.step_key)[rows]
        missing = series.missing
        if len(rows) and len(missing):
            lo, hi = np.searchsorted(missing, [rows[0], rows[-1] + 1])
            missing = missing[lo : hi : max(-(-(hi - lo) // MAX_MISSING_MARKS), 1)]
        points = _line_points(curve, rows, to_x, steps, series.missing)
        return replace(points, missing_x=to_x(curve.at(missing)), step_name=series.step_key)


def _line_points(
    curve: Curve,
    rows: Ints,
    to_x: Callable[[Floats], Floats],
    steps: Floats | None = None,
    missing: Ints | None = None,
) -> LinePoints:
    """These rows of a curve, with a break at each gap, restart or missing value."""
    x, y = to_x(curve.at(rows)), curve.values[rows]
    y = np.where(np.isfinite(y), y, np.nan)
    broken = np.zeros(max(len(rows) - 1, 0), bool)
    for stops in (curve.backs, curve.breaks, missing):
        if stops is not None and len(stops):
            broken |= np.diff(np.searchsorted(stops, rows, "right")) > 0
    gaps = np.flatnonzero(broken) + 1
    return LinePoints(
        np.insert(x, gaps, np.nan),
        np.insert(y, gaps, np.nan),
        _empty() if steps is None else np.insert(steps, gaps, np.nan),
    )
