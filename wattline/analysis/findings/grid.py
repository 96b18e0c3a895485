"""A coarse view of the run for the checks to share. Its size is the same for any run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wattline.analysis.busy import BUSY_UTILIZATION_PCT, IDLE_POWER_SHARE
from wattline.analysis.energy.sensor import Correction, NoCorrection
from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.timeline import Metric, Timeline
from wattline.analysis.units import format_count, format_moment
from wattline.columns.arrays import Floats, Mask, Span, jitter, quantile, streaks

MAX_CELLS = 1024
MAX_GPU_CELLS = 16_384  # over all GPUs
MIN_UNUSED_S = 30.0


@dataclass(frozen=True)
class Finding:
    """Something that deserves the user's attention, and where the chart shows the evidence."""

    id: str
    title: str
    text: str
    start_s: float | None  # on the run's timeline
    end_s: float | None
    rows: tuple[str, ...]  # the chart rows with the evidence: names of readings, or `Metric.row`


class ReadingGrid:
    """What every check gets: the run, with its GPU readings sampled on a coarse grid.

    The job's time is cut into at most MAX_CELLS equal cells, and `readings` gives one value for
    each, or NaN. So a check takes as long for a month's log as for ten minutes.
    """

    def __init__(self, timeline: Timeline, correction: Correction | NoCorrection) -> None:
        self.timeline, self.correction = timeline, correction
        # GPUs from a file without times have no durations or energy.
        self.gpus = [gpu for gpu in timeline.gpus if gpu.placement.parsed.timed]
        spans = np.array([part.span for gpu in self.gpus for part in gpu.parts] or [(0.0, 0.0)])
        if self.gpus:
            spans = spans.clip(*timeline.span)
        cells = min(MAX_CELLS, MAX_GPU_CELLS // max(len(self.gpus), 1), int(np.ptp(spans) * 2))
        self.edges = np.linspace(spans.min(), spans.max(), max(cells, 1) + 1)
        self.span = float(self.edges[0]), float(self.edges[-1])
        self.cell_s = float(self.edges[1] - self.edges[0])
        self._readings: dict[tuple[Gpu, str], Floats] = {}

    @cached_property
    def middles(self) -> Floats:
        # The offset varies by cell, so a regular schedule is not always sampled at one point.
        return self.edges[:-1] + self.cell_s * jitter(len(self.edges) - 1)

    def readings(self, gpu: Gpu, quantity: str) -> Floats:
        """Return one reading from each cell."""
        if (gpu, quantity) not in self._readings:
            absent = np.searchsorted(np.ravel(gpu.absences), self.middles) % 2 == 1
            values = gpu.nearest(quantity, self.middles)
            self._readings[gpu, quantity] = np.where(absent, np.nan, values)
        return self._readings[gpu, quantity]

    @cached_property
    def unused(self) -> list[Gpu]:
        """The GPUs that stayed idle while another worked."""
        busy_w = max((quantile(self.readings(g, "power_w"), 0.9) for g in self.gpus), default=0)
        idle = [gpu for gpu in self.gpus if self._is_idle(gpu, busy_w)]
        long_enough = self.edges[-1] - self.edges[0] >= MIN_UNUSED_S
        return idle if long_enough and len(idle) < len(self.gpus) else []

    def _is_idle(self, gpu: Gpu, busy_w: float) -> bool:
        utilization = self.readings(gpu, "utilization_pct")
        if np.isfinite(utilization).any():
            return quantile(utilization, 0.98) < BUSY_UTILIZATION_PCT
        power_w = self.readings(gpu, "power_w")
        flat = quantile(power_w, 0.98) < 1.5 * quantile(power_w, 0.1)
        return flat and quantile(power_w, 0.98) < IDLE_POWER_SHARE * busy_w

    @cached_property
    def used(self) -> list[Gpu]:
        return [gpu for gpu in self.gpus if gpu not in self.unused]

    def evaluating(self, edges: Floats) -> Mask:
        """Return which of the cells between these edges are at least half evaluation."""
        if not ((group := self.timeline.phased) and group.meter):
            return np.zeros(len(edges) - 1, bool)
        eval_s = np.diff(group.phase_totals.blocks["eval"].seconds(edges))
        return eval_s >= float(edges[1] - edges[0]) / 2

    def where(self, metric: Metric, row: int) -> str:
        """Describe a point of a series, such as "step 500 (1:14)"."""
        key = metric.series.step_key
        counter = f"{key} {format_count(float(metric.series.keys(key)[row]))}"
        if not self.timeline.has_times(metric):
            return counter
        moment = format_moment(metric.curve.point(row).at)
        return moment if key == "point" else f"{counter} ({moment})"

    def around(self, start: float, end: float) -> Span:
        """Widen a range, so that the chart shows it in context."""
        first, last = self.timeline.extent
        job_length = self.timeline.span[1] - self.timeline.span[0]
        margin = max((end - start) / 2, job_length / 50 if start == end else 0)
        return max(float(start - margin), first), min(float(end + margin), last)


def longest_streaks(mask: Mask) -> list[list[int]]:
    """Return the first index and the stop of each streak of True, the longest first."""
    return sorted(streaks(mask).tolist(), key=lambda pair: pair[0] - pair[1])
