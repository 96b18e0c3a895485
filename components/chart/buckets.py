"""Curves reduced to the points that one view draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.timeline import Metric, TiedSources
from wattline.columns.arrays import Floats, Ints
from wattline.columns.curve import Curve
from wattline.columns.series import smoothed_track
from wattline.components.chart.axes import Axis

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
    are_means: bool = False  # each point is the mean of its bucket
    # Where a training restarts, several passes share a stretch of a count's axis.
    passes: Sequence[tuple[str, int]] = ()  # each one's label, and where its points end
    moments: Floats = field(default_factory=_empty)  # with passes, each point's on the timeline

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
        self.x_edges = axis.spread(start, end, count + 1)
        self._edges: dict[TiedSources | None, Floats] = {}

    def edges(self, group: TiedSources | None = None) -> Floats:
        """The buckets' edges on the run's timeline."""
        if self.axis.is_timeline:
            return self.x_edges
        if group not in self._edges:
            times = np.linspace(*self.axis.window(self.start, self.end, group), self.count + 1)
            if self.axis.log:  # the first buckets are far shorter than the last
                early = times[0] + np.ptp(times) * np.geomspace(1e-7, 0.1, self.count)
                times = np.union1d(times, early)
            self._edges[group] = np.interp(self.x_edges, self.axis.to_x(times, group), times)
            self._edges[group][[0, -1]] = times[[0, -1]]
        return self._edges[group]

    def _grid(self, group: TiedSources, every: int = 1) -> Floats:
        """Returns the edges of a line's buckets, each `every` times the usual width.

        On a time axis the edges are multiples of a rounded width. So when a run grows, its earlier
        buckets keep their points, and a Patch need only send the new ones.
        """
        edges = self.edges(group)
        width = edges[1] - edges[0]
        if not self.axis.is_timeline or self.axis.log or not 0 < width < np.inf:
            return np.append(edges[:-1:every], edges[-1])
        width = every * 2 ** (np.round(np.log2(width) * WIDTHS_PER_OCTAVE) / WIDTHS_PER_OCTAVE)
        inner = width * np.arange(np.floor(edges[0] / width) + 1, np.ceil(edges[-1] / width))
        return np.concatenate([edges[:1], inner, edges[-1:]])

    def readings(self, curves: Sequence[Curve], group: TiedSources, every: int = 1) -> LinePoints:
        """Returns a GPU's readings as one line, with a break between the curves of its files."""
        edges, parts = self._grid(group, every), []
        for curve in curves:
            rows = curve.pick(edges)
            x, gaps = self.axis.to_x(curve.at(rows), group), _gaps(curve, rows)
            parts += [_broken_line(x, curve.values[rows], gaps), (np.array([np.nan]),) * 2]
        return LinePoints(*np.hstack(parts[:-1]))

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

    def placed(self, metric: Metric) -> tuple[Curve, Floats, Callable[[Floats], Floats]] | None:
        """Returns a metric's curve, the buckets' edges along that curve, and what makes x of both.

        It is None on the energy axis if the metric is not tied to the GPUs.
        """
        axis = self.axis
        if axis.is_count:
            return axis.against(metric), self.x_edges, np.asarray
        if axis.kind == "energy" and not axis.timeline.joined(metric):
            return None
        group = axis.timeline.group_of(metric.placement)
        return metric.curve, self._grid(group), partial(axis.to_x, group=group)

    def metric(self, metric: Metric, smoothing: float = 0.0) -> LinePoints | None:
        """A metric's points in view, or None if it has no place on this axis."""
        if (placed := self.placed(metric)) is None:
            return None
        (curve, edges, to_x), series = placed, metric.series
        if smoothing:
            curve = replace(curve, track=smoothed_track(series, smoothing))
        rows = curve.pick(edges)
        missing = series.missing
        if len(rows) and len(missing):
            lo, hi = np.searchsorted(missing, [rows[0], rows[-1] + 1])
            missing = missing[lo : hi : max(-(-(hi - lo) // MAX_MISSING_MARKS), 1)]
        gaps = _gaps(curve, rows, series.missing)
        steps = np.insert(series.keys(series.step_key)[rows], gaps, np.nan)
        x, y = _broken_line(to_x(curve.at(rows)), curve.values[rows], gaps)
        points = LinePoints(x, y, steps, to_x(curve.at(missing)), series.step_key)
        if not (self.axis.is_count and len(curve.backs)):
            return points
        numbers = np.searchsorted(curve.backs, rows, "right") + 1
        numbers, lengths = np.unique(np.insert(numbers, gaps, numbers[gaps]), return_counts=True)
        labels = (f"pass {number} of {len(curve.backs) + 1}" for number in numbers)
        passes = list(zip(labels, np.cumsum(lengths).tolist(), strict=True))
        moments = np.insert(metric.curve.at(rows), gaps, np.nan)
        return replace(points, passes=passes, moments=moments)


def _gaps(curve: Curve, rows: Ints, *more_stops: Ints) -> Ints:
    """Which of these rows no line leads to, as they follow a hole, a restart or a missing value."""
    broken = np.zeros(max(len(rows) - 1, 0), bool)
    for stops in filter(len, (curve.backs, curve.breaks, *more_stops)):
        broken |= np.diff(np.searchsorted(stops, rows, "right")) > 0
    return np.flatnonzero(broken) + 1


def _broken_line(x: Floats, y: Floats, gaps: Ints) -> tuple[Floats, Floats]:
    return np.insert(x, gaps, np.nan), np.insert(np.where(np.isfinite(y), y, np.nan), gaps, np.nan)
