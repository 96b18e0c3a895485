"""Finds when each GPU began and stopped the work that a training log belongs to.

A job uses its GPUs before the log's first line, to set up, and after its last, to evaluate or save.
So the work is followed outwards from the log until the GPU falls idle or its load changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wattline.analysis.busy import ANY_WORK, IDLE_POWER_SHARE, busy_level, is_busy
from wattline.analysis.gpus.devices import Gpu
from wattline.columns.arrays import jitter, quantile, streaks
from wattline.columns.column import Floats, Mask

SAMPLES = 512  # readings looked at inside the log's time, and on each side of it
HELD_MEMORY_SHARE = 0.15  # of the memory in use during the log
MIN_HELD_MIB = 200.0
SAME_LOAD_SHARE = 0.15  # a load further than this from the job's may be another job's
SHORT_SETUP_S, SHORT_SETUP_SHARE = 120.0, 0.1  # any work this close is taken to be the job's
LONG_SETUP_S, LONG_SETUP_SHARE = 900.0, 0.5  # work that looks like the job's may go this far
MIN_PAUSE_S, MAX_PAUSE_S = 5.0, 60.0


@dataclass(frozen=True)
class LoggedSpan:
    """The time from a training log's first line to its last."""

    start_s: float
    end_s: float
    interval_s: float = 0.0  # the usual time between its lines
    lead_s: float = 0.0  # how long the steps before its first line took, at its later pace
    growing: bool = False

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


@dataclass(frozen=True)
class GpuActivity:
    """When one GPU worked for a log. A start or end is None if the work goes on out of sight."""

    gpu: Gpu
    busy_share: float  # of the log's time
    start_s: float | None
    end_s: float | None
    idle_edges: int = 0  # on how many sides it was seen idle, or without the process


def find_activity(gpus: Sequence[Gpu], logged: LoggedSpan) -> list[GpuActivity]:
    """Return the activity of each GPU that was read during the log."""
    times_s = _spread(logged.start_s, logged.end_s)
    power_w = {gpu: quantile(gpu.nearest("power_w", times_s), 0.75) for gpu in gpus}
    busiest_w = float(np.fmax.reduce([np.nan, *power_w.values()]))
    loads = [_Load(gpu, logged, power_w[gpu], busiest_w) for gpu in gpus]
    return [_by_process(load) or load.activity() for load in loads if load.read.any()]


def _spread(start_s: float, end_s: float) -> Floats:
    """Return uneven times, so that a regular schedule is not always sampled at one point."""
    places = np.arange(SAMPLES) + jitter(SAMPLES)
    times_s: Floats = start_s + (end_s - start_s) * places / places[-1]
    return times_s


class _Load:
    """What one GPU's load looks like during the log, and where that load begins and ends."""

    def __init__(self, gpu: Gpu, logged: LoggedSpan, power_w: float, busiest_w: float) -> None:
        self.gpu, self.logged = gpu, logged
        self.times_s = _spread(logged.start_s, logged.end_s)
        idle_w = min(
            quantile(gpu.nearest("power_w", _spread(*gpu.span)), 0.02), IDLE_POWER_SHARE * busiest_w
        )
        has_load = power_w > 1.3 * idle_w + 10
        self._busy_w = busy_level(power_w, ANY_WORK, idle_w) if has_load else np.inf
        self._power_w = gpu.nearest("power_w", self.times_s)
        self._memory_mib = gpu.nearest("memory_mib", self.times_s)
        self.read, self.busy = self._state(self.times_s)
        changes = streaks(~self.busy)
        pauses = np.diff(changes[(changes[:, 0] > 0) & (changes[:, 1] < SAMPLES)]).ravel()
        longest_s = pauses.max(initial=0) * logged.length_s / SAMPLES
        self._pause_s = min(max(1.5 * longest_s, MIN_PAUSE_S), max(MAX_PAUSE_S, 5 * gpu.interval_s))

    def _state(self, times_s: Floats) -> tuple[Mask, Mask]:
        """Return where the GPU was read, and where it was busy."""
        utilization = self.gpu.nearest("utilization_pct", times_s)
        power_w = self.gpu.nearest("power_w", times_s)
        read = np.isfinite(utilization) | np.isfinite(power_w)
        return read, is_busy(utilization, power_w, self._busy_w)

    def activity(self) -> GpuActivity:
        if not self.busy.any():
            return GpuActivity(self.gpu, 0.0, None, None)
        logged, busy_s = self.logged, self.times_s[self.busy]
        start_s, idle_before = self._edge(float(busy_s[0]), logged.start_s, -1)
        end_s, idle_after = self._edge(float(busy_s[-1]), logged.end_s, 1)
        share = float(self.busy[self.read].mean())
        return GpuActivity(self.gpu, share, start_s, end_s, idle_before + idle_after)

    def _edge(self, busy_s: float, line_s: float, way: int) -> tuple[float | None, bool]:
        """Follow the work backwards (`way` -1) or forwards (1) to where it stops.

        `busy_s` is the outermost busy moment within the log, and `line_s` is the log's own edge.
        Return the time, or None if the work goes on, and whether the GPU was seen idle beyond it.
        """
        logged = self.logged
        sure_s = max(logged.lead_s if way < 0 else 0.0, logged.interval_s)
        near_s = sure_s + max(SHORT_SETUP_S, SHORT_SETUP_SHARE * logged.length_s)
        far_s = 1.2 * sure_s + max(LONG_SETUP_S, LONG_SETUP_SHARE * logged.length_s)
        # The samples are densest near the log, where the edge most often lies.
        reach_s = abs(line_s - busy_s) + far_s
        times_s = busy_s + way * reach_s * np.linspace(0, 1, 4 * SAMPLES) ** 2
        beyond_s = way * (times_s - line_s)
        read, busy = self._state(times_s)
        memory_mib = self.gpu.nearest("memory_mib", times_s)
        least_mib = max(MIN_HELD_MIB, HELD_MEMORY_SHARE * quantile(self._memory_mib, 0.5))
        held = memory_mib > least_mib
        unlike = busy & (beyond_s > sure_s) & self._unlike(times_s, memory_mib, way)
        # A process that holds memory is setting up, unless it holds it for as long as we can see.
        freed, near = ~held & np.isfinite(memory_mib) & held[0], read & (beyond_s <= near_s)
        stop = self._stop(times_s, busy | held, freed, near, unlike)
        if stop is None or not read[stop]:
            by_work = self._stop(times_s, busy, np.zeros_like(busy), near, unlike)
            stop = stop if by_work is None else by_work
        if stop is None or beyond_s[stop] > near_s:
            last = len(times_s) if stop is None else stop
            if last > 0 and unlike[:last].sum() > busy[:last][beyond_s[:last] > sure_s].sum() / 2:
                return float(times_s[unlike.argmax()]), False
        if stop is None:
            return None, False
        return _nearest_reading_s(self.gpu, times_s[max(stop - 1, 0)]), bool(read[stop])

    def _stop(
        self, times_s: Floats, active: Mask, freed: Mask, near: Mask, unlike: Mask
    ) -> int | None:
        """Return the index of the sample at which the work stops, or None if it never does.

        It stops where memory is `freed`, or at a pause longer than the job's usual ones. A dip of
        up to a minute, as for a checkpoint, is passed over if the load after it is not `unlike` the
        job's and ends `near` the log.
        """
        stop = None
        for first, after in streaks(~active).tolist():
            length_s = abs(times_s[min(after, len(times_s) - 1)] - times_s[first])
            ended = freed[first:after].any()
            if length_s <= self._pause_s and not ended:
                continue
            if ended or length_s > MAX_PAUSE_S or after == len(times_s):
                goes_on = stop is None or (near[first] and not unlike[stop:first].any())
                return int(first) if goes_on else stop
            stop = first if stop is None else stop
        return stop

    def _unlike(self, times_s: Floats, memory_mib: Floats, way: int) -> Mask:
        """Return where the memory in use, or else the power, is not what the job had."""
        end = slice(None, SAMPLES // 8) if way < 0 else slice(-SAMPLES // 8, None)
        values, usual = memory_mib, self._memory_mib[end]
        if not np.isfinite(usual).any():
            values, usual = self.gpu.nearest("power_w", times_s), self._power_w[self.busy]
        low, high = quantile(usual, 0.05), quantile(usual, 0.95)
        return (values < (1 - SAME_LOAD_SHARE) * low) | (values > (1 + SAME_LOAD_SHARE) * high)


def _nearest_reading_s(gpu: Gpu, time_s: float) -> float:
    near_s = []
    for part in gpu.parts:
        scale, times_s = part.placement.scale, max(part.readings.values(), key=len).times_s
        after = int(times_s.searchsorted(scale.back(np.array([time_s]))[0]))
        near_s += scale.forward(times_s[max(after - 1, 0) : after + 1]).tolist()
    return float(min(near_s, key=lambda each_s: abs(each_s - time_s)))


def _by_process(load: _Load) -> GpuActivity | None:
    """Find the activity from the log's list of processes, which beats a guess from the load.

    The job is the shortest-lived process that covers most of the training log.
    """
    logged, (first_s, last_s) = load.logged, load.gpu.span
    fitting = [
        (start_s, end_s)
        for start_s, end_s in load.gpu.process_spans()
        if min(end_s, logged.end_s) - max(start_s, logged.start_s) + 2 * load.gpu.interval_s
        >= 0.8 * (min(last_s, logged.end_s) - max(first_s, logged.start_s))
    ]
    if not fitting or not load.busy.any():
        return None
    start_s, end_s = min(fitting, key=lambda span: span[1] - span[0])
    far_s = max(LONG_SETUP_S, LONG_SETUP_SHARE * logged.length_s)
    starts = logged.start_s - start_s <= far_s + 1.2 * logged.lead_s
    ends = end_s - logged.end_s <= far_s
    if not (starts and ends) and len(fitting) == 1:
        return None  # such as a notebook, which outlives each training
    return GpuActivity(
        load.gpu,
        float(load.busy[load.read].mean()),
        start_s if starts else None,
        end_s if ends else None,
        (start_s > first_s) + (end_s < last_s),
    )
