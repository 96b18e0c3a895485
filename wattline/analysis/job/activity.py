"""Finds when each GPU began and stopped the work that a training log belongs to.

A job uses its GPUs before the log's first line, to set up, and after its last, to evaluate or save.
So the work is followed outwards from the log until the GPU falls idle or its load changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wattline.analysis.busy import ANY_WORK, IDLE_POWER_SHARE, busy_level, is_busy
from wattline.analysis.gpus.devices import Gpu
from wattline.columns.arrays import Floats, Mask, Span, jitter, quantile, streaks

SAMPLES = 512  # readings looked at inside the log's time, and on each side of it
HELD_MEMORY_SHARE = 0.15  # of the memory in use during the log
MIN_HELD_MIB = 200.0
SAME_LOAD_SHARE = 0.15  # a load further than this from the job's may be another job's
SHORT_SETUP_S, SHORT_SETUP_SHARE = 120.0, 0.1  # any work this close is taken to be the job's
LONG_SETUP_S, LONG_SETUP_SHARE = 900.0, 0.5  # work that looks like the job's may go this far
MIN_PAUSE_S, MAX_PAUSE_S = 5.0, 60.0
PROCESS_SHARE = 0.8  # of the log's time, that the job's process must cover
ENDLESS_S = 1e12  # stands for the start or end of work that goes on out of sight
MIN_TOLERANCE_S = 60.0  # the GPUs of one job start and stop this close together
TOLERANCE_SHARE = 0.02


@dataclass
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


class GpuActivity:
    """When one GPU worked for a log. `busiest_w` is the usual power of the busiest GPU beside it.

    `busy_share` is of the log's time. `start_s` and `end_s` are where that work begins and ends,
    and `idle_edges` says on how many of those two sides the GPU was seen idle.
    """

    def __init__(self, gpu: Gpu, logged: LoggedSpan, busiest_w: float) -> None:
        self.gpu, self._logged = gpu, logged
        times_s = _spread(logged.start_s, logged.end_s)
        self._power_w = gpu.nearest("power_w", times_s)
        self._memory_mib = gpu.nearest("memory_mib", times_s)
        lowest_w = quantile(gpu.nearest("power_w", _spread(*gpu.span)), 0.02)
        idle_w, usual_w = min(lowest_w, IDLE_POWER_SHARE * busiest_w), quantile(self._power_w, 0.75)
        has_load = usual_w > 1.3 * idle_w + 10
        self._busy_w = busy_level(usual_w, ANY_WORK, idle_w) if has_load else np.inf
        read, self._busy = self._state(times_s)
        self.busy_share = float(self._busy.sum() / max(read.sum(), 1))
        self.start_s, self.end_s, self.idle_edges = -ENDLESS_S, ENDLESS_S, 0
        if len(busy_s := times_s[self._busy]) and not self._follow_process():
            longest_s = (np.diff(np.flatnonzero(self._busy)).max(initial=1) - 1) * logged.length_s
            most_s = max(MAX_PAUSE_S, 5 * gpu.interval_s)
            self._pause_s = np.clip(1.5 * longest_s / SAMPLES, MIN_PAUSE_S, most_s)
            self.start_s = self._edge(busy_s[0], logged.start_s, -1)
            self.end_s = self._edge(busy_s[-1], logged.end_s, 1)

    def _follow_process(self) -> bool:
        """Take the edges from the log's list of processes, and return whether one is the job.

        The job is the shortest-lived process that covers most of the training log. The only such
        process is not if it far outlives the log, as a notebook does.
        """
        gpu, logged = self.gpu, self._logged
        during = logged.start_s, logged.end_s
        least_s = PROCESS_SHARE * np.ptp(np.clip(gpu.span, *during)) - 2 * gpu.interval_s
        fitting = [it for it in gpu.process_spans if np.ptp(it.clip(*during)) >= least_s]
        start_s, end_s = map(float, min(fitting, key=np.ptp, default=(-ENDLESS_S, ENDLESS_S)))
        far_s = max(LONG_SETUP_S, LONG_SETUP_SHARE * logged.length_s)
        starts = logged.start_s - start_s <= far_s + 1.2 * logged.lead_s
        ends = end_s - logged.end_s <= far_s
        if is_job := (starts and ends) or len(fitting) > 1:
            self.start_s = start_s if starts else -ENDLESS_S
            self.end_s = end_s if ends else ENDLESS_S
            self.idle_edges = (start_s > gpu.span[0]) + (end_s < gpu.span[1])
        return is_job

    def _state(self, times_s: Floats) -> tuple[Mask, Mask]:
        """Return where the GPU was read, and where it was busy."""
        utilization = self.gpu.nearest("utilization_pct", times_s)
        power_w = self.gpu.nearest("power_w", times_s)
        read = np.isfinite(utilization) | np.isfinite(power_w)
        return read, is_busy(utilization, power_w, self._busy_w)

    def _edge(self, busy_s: float, line_s: float, way: int) -> float:
        """Follow the work backwards (`way` -1) or forwards (1), and return where it stops.

        `busy_s` is the outermost busy moment within the log, and `line_s` is the log's own edge.
        """
        logged = self._logged
        sure_s = max(logged.lead_s if way < 0 else 0.0, logged.interval_s)
        near_s = sure_s + max(SHORT_SETUP_S, SHORT_SETUP_SHARE * logged.length_s)
        far_s = 1.2 * sure_s + max(LONG_SETUP_S, LONG_SETUP_SHARE * logged.length_s)
        # The samples are densest near the log, where the edge most often lies.
        reach_s = abs(line_s - busy_s) + far_s
        times_s = busy_s + way * reach_s * np.linspace(0, 1, 4 * SAMPLES) ** 2
        beyond_s = way * (times_s - line_s)
        read, busy = self._state(times_s)
        memory_mib = self.gpu.nearest("memory_mib", times_s)
        held = memory_mib > max(MIN_HELD_MIB, HELD_MEMORY_SHARE * quantile(self._memory_mib, 0.5))
        unsure = busy & (beyond_s > sure_s)
        unlike, near = unsure & self._unlike(times_s, memory_mib, way), read & (beyond_s <= near_s)
        # A process that holds memory is setting up, unless it holds it for as long as we can see.
        freed = ~held & np.isfinite(memory_mib) & held[0]
        stop = self._stop(times_s, busy | held, freed, near, unlike)
        if not read[stop:][:1].any():
            stop = min(stop, self._stop(times_s, busy, np.zeros_like(busy), near, unlike))
        if (beyond_s[stop:] > near_s).all() and unlike[:stop].sum() > unsure[:stop].sum() / 2:
            return float(times_s[unlike.argmax()])
        if stop == len(times_s):
            return way * ENDLESS_S
        self.idle_edges += bool(read[stop])
        return _nearest_reading_s(self.gpu, times_s[max(stop - 1, 0)])

    def _stop(self, times_s: Floats, active: Mask, freed: Mask, near: Mask, unlike: Mask) -> int:
        """Return how many samples pass until memory is `freed`, or the work pauses for too long.

        A dip of up to a minute, as for a checkpoint, is passed over if the load after it is not
        `unlike` the job's and ends `near` the log.
        """
        stop = len(times_s)
        for first, after in streaks(~active).tolist():
            length_s = abs(times_s[min(after, len(times_s) - 1)] - times_s[first])
            if (is_freed := freed[first:after].any()) or length_s > self._pause_s:
                stop = min(stop, first)
                if is_freed or length_s > MAX_PAUSE_S or after == len(times_s):
                    return int(first) if near[first] and not unlike[stop:first].any() else stop
        return stop

    def _unlike(self, times_s: Floats, memory_mib: Floats, way: int) -> Mask:
        """Return where the memory in use, or else the power, is not what the job had."""
        end = slice(None, SAMPLES // 8) if way < 0 else slice(-SAMPLES // 8, None)
        values, usual = memory_mib, self._memory_mib[end]
        if not np.isfinite(usual).any():
            values, usual = self.gpu.nearest("power_w", times_s), self._power_w[self._busy]
        low, high = quantile(usual, 0.05), quantile(usual, 0.95)
        return (values < (1 - SAME_LOAD_SHARE) * low) | (values > (1 + SAME_LOAD_SHARE) * high)


def find_activity(
    gpus: Sequence[Gpu], logged: LoggedSpan
) -> tuple[list[GpuActivity], list[GpuActivity]]:
    """Return the GPUs that worked during a log: those that start and stop with it, and the rest."""
    times_s = _spread(logged.start_s, logged.end_s)
    usual_w = [quantile(gpu.nearest("power_w", times_s), 0.75) for gpu in gpus]
    busiest_w = quantile(np.array(usual_w), 1)
    activity = [it for gpu in gpus if (it := GpuActivity(gpu, logged, busiest_w)).busy_share]
    if not activity:
        return [], []

    def misfit(it: GpuActivity) -> tuple[float, int]:
        early_s, late_s = logged.start_s - logged.lead_s - it.start_s, it.start_s - logged.start_s
        return max(early_s, late_s, 0) + abs(it.end_s - logged.end_s), -it.idle_edges

    # A job that leaves its GPU idle between steps is less busy than a neighbour.
    busiest = max(it.busy_share for it in activity)
    best = min((it for it in activity if it.busy_share >= busiest / 4), key=misfit)
    slack_s = min(max(MIN_TOLERANCE_S, TOLERANCE_SHARE * logged.length_s), logged.length_s / 10)
    slack_s = max(slack_s, 2 * best.gpu.interval_s)
    own = [
        it
        for it in activity
        # Not one that was at work before the job began, and still is after the job.
        if it.idle_edges or best.idle_edges < 2
        if min(best.start_s, logged.start_s) - slack_s <= it.start_s <= logged.start_s + slack_s
        if it.end_s <= max(best.end_s, logged.end_s) + slack_s
        # A rank may finish early, as when the first one evaluates alone, or stop reporting.
        if it.end_s >= best.end_s - slack_s or it.busy_share >= best.busy_share / 2
    ]
    return own, [it for it in activity if it not in own]


def own_gpus(gpus: Sequence[Gpu], logged: LoggedSpan) -> list[Gpu]:
    """Return the GPUs whose work starts and stops with a log."""
    return [it.gpu for it in find_activity(gpus, logged)[0]]


def widened(logged: LoggedSpan, own: Sequence[GpuActivity], extent: Span) -> Span:
    """Extend a log's time to where its GPUs' work begins and ends."""
    starts_s = [it.start_s for it in own if it.start_s > -ENDLESS_S]
    ends_s = [it.end_s for it in own if it.end_s < ENDLESS_S]
    start_s = min(starts_s, default=logged.start_s - min(logged.lead_s, logged.interval_s))
    open_ended = (logged.growing and own) or logged.interval_s >= extent[1] - extent[0]
    end_s = max(ends_s, default=extent[1] if open_ended else logged.end_s)
    start_s, end_s = np.clip([min(start_s, logged.start_s), max(end_s, logged.end_s)], *extent)
    return float(start_s), float(end_s)


def _spread(start_s: float, end_s: float) -> Floats:
    """Return uneven times, so that a regular schedule is not always sampled at one point."""
    places = np.arange(SAMPLES) + jitter(SAMPLES)
    times_s: Floats = start_s + (end_s - start_s) * places / places[-1]
    return times_s


def _nearest_reading_s(gpu: Gpu, time_s: float) -> float:
    near_s = []
    for part in gpu.parts:
        scale, times_s = part.placement.scale, max(part.readings.values(), key=len).times_s
        after = int(times_s.searchsorted(scale.back(np.array([time_s]))[0]))
        near_s += scale.forward(times_s[max(after - 1, 0) : after + 1]).tolist()
    return float(min(near_s, key=lambda each_s: abs(each_s - time_s)))
