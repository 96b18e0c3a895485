"""What the x axis can be, and how the run's timeline maps onto it."""

from functools import cached_property
from typing import Literal

import numpy as np

from wattline.analysis.clocks.alignment import counting_markers, marker_times
from wattline.analysis.metrics.counts import MAP_POINTS, Count
from wattline.analysis.timeline import Metric, TiedSources, Timeline
from wattline.analysis.units import J_PER_WH, PAGE_ENERGY_UNIT
from wattline.columns.arrays import Floats, Span, even_rows, seconds_within
from wattline.columns.curve import Curve, PiecewiseScale

# Every other kind of axis is a count: "step", or the name of a logged one such as "tokens".
NOT_COUNTS = ("elapsed", "clock", "folded", "sample", "energy", "stretched")
STRETCH_RATIO = 2.0  # if one file is so many times as long as another, the default is stretched
SEARCH_POINTS = 256


def count_kind(name: str) -> str:
    """Returns the kind of a logged count's axis. A logged `energy` must not take the GPUs'."""
    return f"logged {name}" if name in (*NOT_COUNTS, "step") else name


def may_be_log(kind: str) -> bool:
    return kind == "energy" or kind not in NOT_COUNTS


class Axis:
    """Converts between moments on a run's timeline and the values along one kind of x axis.

    Elapsed time and clock time share their coordinates; only their labels differ. "stretched" is
    for files that are not tied together: each runs from 0 to 100% of its own length. "folded" is
    elapsed time without the waits between attempts. Energy is in the page's unit.

    Energy counts from the job's start. With `job_only`, which compared runs use, so does time.
    With `log`, energy or a count is spread logarithmically, from its first value above zero.
    """

    def __init__(
        self, timeline: Timeline, kind: str, job_only: bool = False, log: bool = False
    ) -> None:
        self.timeline, self.kind = timeline, kind
        self.is_count, self.log = kind not in NOT_COUNTS, log and may_be_log(kind)
        self._from_job_start = job_only or kind == "energy"
        self.job_only = job_only and (timeline.span != timeline.extent or bool(timeline.waits))
        self._unit_j = 1.0 if PAGE_ENERGY_UNIT.get() == "J" else J_PER_WH

    @property
    def usable(self) -> bool:
        timeline = self.timeline
        if self.is_count:
            return bool(self._counts) or any(self._count_maps.values())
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
        return by_time or (self.kind == "step" and self.timeline.alignment.unit == "steps")

    @cached_property
    def span(self) -> Span:
        """The job's range, on which the chart opens."""
        return self._range(self.timeline.span, all_steps=not self.timeline.span_chosen)

    @cached_property
    def extent(self) -> Span:
        """The range of all that the logs hold."""
        return self._range(self.timeline.extent, all_steps=True)

    def _range(self, times: Span, all_steps: bool) -> Span:
        if self.kind == "stretched":
            return 0.0, 100.0
        places = [self.to_x(np.array(times))]
        if self.is_count and all_steps:
            places += [np.array(curve.span) for curve in self._main_curves]
        start, end = float(np.min(places)), float(np.max(places))
        return (max(start, self._least), max(end, self._least)) if self.log else (start, end)

    @cached_property
    def _main_curves(self) -> list[Curve]:
        """The curves that a count's range must cover: its own, and the losses and scores."""
        rated = (metric for metric in self.timeline.metrics if metric.direction)
        return [self.against(it) for it in {*(count.metric for count in self._counts), *rated}]

    @cached_property
    def _least(self) -> float:
        """The first value above zero, at which a logarithmic axis starts."""
        if self.is_count:
            keys = np.concatenate([[], *(it.keys[:MAP_POINTS] for it in self._main_curves)])
        else:
            doublings = 2.0 ** np.arange(30)  # since readings may begin after the job does
            keys = self.to_x(self.timeline.span[0] + self.timeline.meter.interval_s * doublings)
        return float(keys[keys > 0].min()) if (keys > 0).any() else 1.0

    def spread(self, start: float, end: float, count: int) -> Floats:
        """Returns so many values from `start` to `end`, which look evenly spaced on this axis."""
        return np.geomspace(start, end, count) if self.log else np.linspace(start, end, count)

    def against(self, metric: Metric) -> Curve:
        """Returns a metric's curve with this axis' count as x, from its own file if that has it."""
        own = (count for count in self._counts if count.metric.placement is metric.placement)
        return next(own, self._counts[0]).against(metric)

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
        maps = self._count_maps
        own_map = maps.get(group) if group else None
        return (own_map or next(filter(None, maps.values()))).forward(times)

    def _running_total(self, times: Floats) -> Floats:
        if self.kind == "energy":
            return self.timeline.meter.energy_j(times) / self._unit_j
        return times - seconds_within(self.timeline.waits, times)

    def x_at(self, time: float, group: TiedSources | None = None) -> float:
        return float(self.to_x(np.array([time]), group)[0])

    def window(self, start: float, end: float, group: TiedSources | None = None) -> Span:
        """The part of the timeline that a range of the axis shows."""
        if self.is_timeline:
            return start, end
        if self._from_job_start and (start, end) == self.span and len(self.timeline.groups) == 1:
            return self.timeline.span
        return self._moment(start, "left", group), self._moment(end, "right", group)

    def _moment(self, x: float, side: Literal["left", "right"], group: TiedSources | None) -> float:
        """Returns the first ("left") or last ("right") moment whose x value is `x`.

        Many moments can share a value, as while no step is done, so this searches for it.
        """
        # Outside the job, no steps are done.
        only_job = self.job_only or (self.is_count and not self.timeline.span_chosen)
        lo, hi = self.timeline.span if only_job else self.timeline.extent
        for _ in range(4):
            times = np.linspace(lo, hi, SEARCH_POINTS)
            after = int(np.searchsorted(self.to_x(times, group), x, side))
            lo, hi = times[max(after - 1, 0)], times[min(after, SEARCH_POINTS - 1)]
        return float(hi if side == "left" else lo)

    @cached_property
    def _counts(self) -> list[Count]:
        return [count for count in self.timeline.counts if _kind_of(count) == self.kind]

    @cached_property
    def _count_maps(self) -> dict[TiedSources, PiecewiseScale | None]:
        """A scale from time to the count for each group, from its log or else its step markers."""
        maps = {}
        for group in self.timeline.groups:
            own = (it.over_time for it in self._counts if it.metric.placement in group.placements)
            maps[group] = next(own, None) or (_marked_steps(group) if self.kind == "step" else None)
        return maps

    @property
    def step_name(self) -> str:
        """What the steps count: "step", "epoch" or "point"."""
        return next((count.name for count in self.timeline.counts), "step")


def usable_axes(timeline: Timeline) -> dict[str, Axis]:
    """The axes that a run can be drawn on, with the default first."""
    counts = list(dict.fromkeys(["step", *map(_kind_of, timeline.counts)]))
    if Axis(timeline, "step").step_name == "point":  # any count says more than a point's number
        counts.append(counts.pop(0))
    order = ["elapsed", "clock", "folded", "sample", *counts, "energy"]
    order.insert(0 if _length_ratio(timeline) > STRETCH_RATIO else len(order), "stretched")
    return {kind: axis for kind in order if (axis := Axis(timeline, kind)).usable}


def _kind_of(count: Count) -> str:
    return "step" if count.is_step else count_kind(count.name)


def _length_ratio(timeline: Timeline) -> float:
    lengths = [group.span[1] - group.span[0] for group in timeline.groups]
    return max(lengths) / min(lengths) if lengths and min(lengths) > 0 else 1.0


def _marked_steps(group: TiedSources) -> PiecewiseScale | None:
    for placement in group.placements:
        if markers := counting_markers(placement.source, "step"):
            intervals = markers[1]
            if len(intervals) < MAP_POINTS:
                times = marker_times(intervals, placement.scale)
                return PiecewiseScale(times, np.arange(len(times), dtype=np.float64))
            rows = even_rows(len(intervals), MAP_POINTS)
            times = placement.scale.forward(intervals.reach_s[rows])
            return PiecewiseScale(times, rows.astype(np.float64) + 1)
    return None
