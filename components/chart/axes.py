"""What the x axis can be, and how the run's timeline maps onto it."""

from functools import cached_property
from typing import Literal

import numpy as np

from wattline.analysis.clocks.alignment import counting_markers, marker_times
from wattline.analysis.gpus.meter import seconds_within
from wattline.analysis.timeline import Metric, TiedSources, Timeline
from wattline.analysis.units import J_PER_WH
from wattline.columns.column import Floats
from wattline.columns.curve import Curve, LinearScale, PiecewiseScale

AxisKind = Literal["elapsed", "clock", "step", "energy", "sample", "stretched", "folded"]
STRETCH_RATIO = (
    2.0  # if one file is this many times as long as another, the default axis is stretched
)
STEP_MAP_POINTS = 20_000
SEARCH_POINTS = 256


class Axis:
    """Converts between moments on a run's timeline and the values along one kind of x axis.

    Elapsed time and clock time share their coordinates; only their labels differ. "stretched" is
    for files that are not tied together: each runs from 0 to 100% of its own length. "folded" is
    elapsed time without the waits between attempts.

    Energy counts from the job's start. With `job_only`, which compared runs use, so does time.
    """

    def __init__(self, timeline: Timeline, kind: AxisKind, job_only: bool = False) -> None:
        self.timeline = timeline
        self.kind = kind
        self._from_job_start = job_only or kind == "energy"
        self.job_only = job_only and (timeline.span != timeline.extent or bool(timeline.waits))

    @property
    def usable(self) -> bool:
        timeline = self.timeline
        if self.kind == "step":
            return bool(timeline.metrics) or any(self._step_maps.values())
        if self.kind == "energy":
            return bool(timeline.meter)
        if self.kind == "stretched":
            return timeline.timed and _length_ratio(timeline) > 1.001
        if self.kind == "folded":
            return bool(timeline.waits)
        if self.kind == "clock":
            return timeline.clock_at(0) is not None
        return timeline.alignment.unit == ("samples" if self.kind == "sample" else "seconds")

    @property
    def is_timeline(self) -> bool:
        """Whether an x value is the same number as the moment that it shows."""
        by_time = self.kind in ("elapsed", "clock", "sample") and not self.job_only
        return by_time or self.timeline.alignment.unit == "steps"

    @cached_property
    def span(self) -> tuple[float, float]:
        """The job's range, on which the chart opens."""
        return self._range(self.timeline.span, all_steps=not self.timeline.span_chosen)

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The range of all that the logs hold."""
        return self._range(self.timeline.extent, all_steps=True)

    def _range(self, times: tuple[float, float], all_steps: bool) -> tuple[float, float]:
        if self.kind == "stretched":
            return 0.0, 100.0
        spans = [self.to_x(np.array(times))]
        if self.kind == "step" and all_steps:
            spans += [np.array(m.series.bounds(m.series.step_key)) for m in self.timeline.metrics]
        return float(np.min(spans)), float(np.max(spans))

    def to_x(self, times: Floats, group: TiedSources | None = None) -> Floats:
        """Returns the x value of each moment.

        `group` matters where files are not aligned, since each group then counts its own steps.
        """
        if self.is_timeline:
            return times
        if self.kind in ("energy", "elapsed", "folded"):
            totals = self._running_total(np.append(times, self.timeline.span[0]))
            return totals[:-1] - (totals[-1] if self._from_job_start else 0.0)
        if self.kind == "stretched":
            first, last = (group or self.timeline.groups[0]).span
            return (times - first) * (100 / (last - first))
        maps = self._step_maps
        step_map = maps.get(group) if group else None
        return (step_map or next(filter(None, maps.values()))).forward(times)

    def _running_total(self, times: Floats) -> Floats:
        if self.kind == "energy":
            return self.timeline.meter.energy_j(times) / J_PER_WH
        return times - seconds_within(np.ravel(self.timeline.waits), times)

    def x_at(self, time: float, group: TiedSources | None = None) -> float:
        return float(self.to_x(np.array([time]), group)[0])

    def window(
        self, start: float, end: float, group: TiedSources | None = None
    ) -> tuple[float, float]:
        """The part of the timeline that a range of the axis shows."""
        if self.is_timeline:
            return start, end
        return self._moment(start, "left", group), self._moment(end, "right", group)

    def edges(
        self, start: float, end: float, buckets: int, group: TiedSources | None = None
    ) -> Floats:
        """The moments that cut a range of the axis into equal buckets."""
        times = np.linspace(*self.window(start, end, group), buckets + 1)
        if self.is_timeline:
            return times
        edges = np.interp(np.linspace(start, end, buckets + 1), self.to_x(times, group), times)
        edges[[0, -1]] = times[[0, -1]]
        return edges

    def _moment(self, x: float, side: Literal["left", "right"], group: TiedSources | None) -> float:
        """Returns the first ("left") or last ("right") moment whose x value is `x`.

        Many moments can share a value, as while no step is done, so this searches for it.
        """
        # Outside the job, no steps are done.
        only_job = self.job_only or (self.kind == "step" and not self.timeline.span_chosen)
        lo, hi = self.timeline.span if only_job else self.timeline.extent
        for _ in range(4):
            times = np.linspace(lo, hi, SEARCH_POINTS)
            after = int(np.searchsorted(self.to_x(times, group), x, side))
            lo, hi = times[max(after - 1, 0)], times[min(after, SEARCH_POINTS - 1)]
        return float(hi if side == "left" else lo)

    @cached_property
    def _step_maps(self) -> dict[TiedSources, PiecewiseScale | None]:
        return {group: _step_map(self.timeline, group) for group in self.timeline.groups}

    @cached_property
    def step_name(self) -> str:
        """What the steps count: "step", "epoch" or "point"."""
        reference = _step_reference(self.timeline.metrics)
        return reference.series.step_key if reference else "step"


def usable_axes(timeline: Timeline) -> dict[AxisKind, Axis]:
    """The axes that a run can be drawn on, with the default first."""
    order: list[AxisKind] = ["elapsed", "clock", "folded", "sample", "step", "energy"]
    order.insert(0 if _length_ratio(timeline) > STRETCH_RATIO else len(order), "stretched")
    return {kind: axis for kind in order if (axis := Axis(timeline, kind)).usable}


def _length_ratio(timeline: Timeline) -> float:
    lengths = [group.span[1] - group.span[0] for group in timeline.groups]
    return max(lengths) / min(lengths) if lengths and min(lengths) > 0 else 1.0


def by_step(metric: Metric) -> Curve:
    series, key = metric.series, metric.series.step_key
    return Curve(series.track, series.keys(key), LinearScale(), series.backs(key))


def _step_reference(metrics: list[Metric]) -> Metric | None:
    ranks = {"step": 2, "epoch": 1}
    return max(
        metrics,
        key=lambda m: (ranks.get(m.series.step_key, 0), m.id.split == "train", len(m.series)),
        default=None,
    )


def _step_map(timeline: Timeline, group: TiedSources) -> PiecewiseScale | None:
    """A scale from time to step, taken from the group's log or else from its step markers."""
    if metric := _step_reference([m for m in timeline.metrics if m.placement in group.placements]):
        rows = _evenly_spaced_rows(len(metric.series))
        times = np.maximum.accumulate(metric.curve.at(rows))
        # Of steps that were done twice, the later pass is the one that counts.
        steps = np.minimum.accumulate(by_step(metric).at(rows)[::-1])[::-1]
        return PiecewiseScale(times, steps)
    for placement in group.placements:
        if markers := counting_markers(placement.source, "step"):
            intervals = markers[1]
            if len(intervals) < STEP_MAP_POINTS:
                times = marker_times(intervals, placement.scale)
                return PiecewiseScale(times, np.arange(len(times), dtype=np.float64))
            rows = _evenly_spaced_rows(len(intervals))
            return PiecewiseScale(
                placement.scale.forward(intervals.reach_s[rows]), rows.astype(np.float64) + 1
            )
    return None


def _evenly_spaced_rows(count: int) -> np.typing.NDArray[np.int64]:
    return np.linspace(0, count - 1, min(count, STEP_MAP_POINTS)).round().astype(np.int64)
