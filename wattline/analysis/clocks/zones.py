"""Finds a log that is a time zone apart from the GPU logs, by how its training fits their activity.

The log and each GPU are sampled at a fixed number of points, so the cost does not grow with rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from wattline.analysis.busy import ADDED_LOAD, ANY_WORK, busy_level
from wattline.analysis.files.source import Source
from wattline.analysis.units import format_shift
from wattline.columns.arrays import Floats, Mask, Span, even_rows, quantile, seconds_within, streaks
from wattline.columns.readings import PowerReadings, Readings

HOUR_S = 3600.0
# A log is tried at every quarter hour, up to 19 hours either way.
SHIFTS_S = np.arange(-19 * 4, 19 * 4 + 1) * HOUR_S / 4
# Few places are half an hour off, and fewer a quarter: such a shift must fit this much better.
RARITY_S = np.where(SHIFTS_S % HOUR_S == 0, 0.0, np.where(SHIFTS_S % 1800 == 0, 300.0, 600.0))
STAMPED = -1  # the last column of a fit is for the log as it is stamped
SAME_TIME_S = 300.0  # logs that start and end this close to each other need no check
SLACK_SHARE, SLACK_S = 0.1, (30.0, 600.0)  # how far training's ends may lie from the GPU's
SHARP_S = 90.0  # on a busy host, only ends that meet this closely are more than chance
LOG_POINTS, MAX_BINS, MAX_GPUS, MAX_OFFERED = 256, 4096, 32, 4
# A quantity shows activity if it varies by this much, and by MIN_CONTRAST of its highest value.
MIN_RANGES = {"power_w": 10.0, "utilization_pct": 20.0, "memory_mib": 200.0}
MIN_CONTRAST = 0.25
MIN_BUSY_SHARE = 0.85
WAIT_FACTOR = 10.0  # times the usual gap between lines

# The bins in which a GPU was busy, those in which it was read, and its usual interval.
_View = tuple[Mask, Mask, float]


@dataclass(frozen=True)
class ZoneAdvice:
    """The shifts of a file's clock that fit the GPUs' activity, best first."""

    shifts_s: tuple[float, ...]
    applied: bool  # the only one has been applied; otherwise they are offered
    stamped_s: float | None  # the shift at which the stamps overlap as they stand, if they do
    refuted: bool  # as it is stamped, most of the log has no busy GPU
    text: str


def judge_zone(
    log: Source, others: Mapping[Source, float], origin_s: float, stamped_s: float | None
) -> tuple[bool, ZoneAdvice | None]:
    """Return whether the GPUs start and stop with a log as it is stamped, or else what would fit.

    The log is tried at every quarter of an hour. A shift fits if a GPU is then busy while the log
    trains, and it fits better if that GPU also starts and stops with the log. So a log of 02:00 to
    03:00, beside a GPU that works only from 10:00 to 11:00, is shifted by +8 h.

    `others` maps each GPU log to what its clock showed at the anchor's start, and `origin_s` is the
    same for this log. `stamped_s` is the shift at which the stamps already overlap, or None if they
    do not.
    """
    spans = np.array([np.subtract(source.span_s, at) for source, at in others.items()])
    first, last = spans.min(), spans.max()
    start, end = np.subtract(log.span_s, origin_s)
    # It may start and end with all the GPU logs or, as one attempt of several, with its own.
    misses_s = np.abs(np.vstack([spans, (first, last)]) - (start, end) - (stamped_s or 0))
    if stamped_s is not None and misses_s.max(axis=1).min() < SAME_TIME_S:
        return True, None
    lo, hi = max(first, start + SHIFTS_S[0] - HOUR_S), min(last, end + SHIFTS_S[-1] + HOUR_S)
    if lo >= hi:
        return False, None
    fit = _Fit(log, np.append(SHIFTS_S, stamped_s or 0) - origin_s, others, (lo, hi))
    sharp, holding = fit.best(fit.inside & (fit.sharp_edges == 2)), fit.best(fit.inside)
    witnessed = fit.best(fit.tight & fit.witnessed)
    # One shift is applied unasked only if no other GPU work could hold the training.
    is_whole_hours = sharp == witnessed and not sum(sharp) % HOUR_S
    sure = len(witnessed) == 1 and (len(holding) == 1 or is_whole_hours)
    witnessed = list(dict.fromkeys(sharp + witnessed))
    shifts_s, refuted = witnessed or fit.best(fit.tight), fit.busy_share[:, STAMPED].max() < 0.5
    # A file that states its zone is believed, unless the GPUs' idleness speaks against it.
    believed = all(source.parsed.info.clock == "utc" for source in (log, *others))
    doubt = "its training falls where no GPU is seen to be busy"
    if stamped_s is None:
        # One of the two logs may cover only a part of the other.
        least_share = min(1.0, (hi - lo) / max(end - start, 1e-9)) / 2
        partly = fit.busy_share >= max(least_share, 0.95 * fit.busy_share.max(), 1e-9)
        shifts_s, doubt, refuted = shifts_s or fit.best(partly), "", True
    elif (inside := fit.inside[:, STAMPED]).any():
        fits_in_part = (fit.tight | fit.witnessed)[inside, STAMPED].any()
        shifts_s = sharp or ([] if fits_in_part else witnessed)
        is_trusted = believed or fit.sharp_edges[inside, STAMPED].any()
        # Where many shifts fit, the load comes in bursts and they fit by chance.
        if is_trusted or not 0 < len(shifts_s) <= MAX_OFFERED:
            return bool(fit.tight[:, STAMPED].any()), None
        doubt, sure, refuted = "no GPU starts and stops with its training", False, False
    elif not shifts_s:
        logged = (fit.times[STAMPED] >= first) & (fit.times[STAMPED] <= last)
        is_idle = fit.busy_share[:, STAMPED].max() < logged.mean() / 2
        shifts_s, refuted = holding if is_idle else [], False
    if not (shifts_s := [shift_s for shift_s in shifts_s if shift_s != (stamped_s or 0)]):
        return False, None
    applied = sure and len(shifts_s) == 1 and not believed and not log.parsed.gpus
    cause = "have a wrong clock" if believed else "be a time zone apart"
    cause += doubt and f": as stamped, {doubt}"
    text, offered = _explain(log.name, shifts_s, cause, applied), tuple(shifts_s[:MAX_OFFERED])
    return False, ZoneAdvice(offered, applied, stamped_s, refuted and not believed, text)


def _explain(name: str, shifts_s: list[float], cause: str, applied: bool) -> str:
    listed = " or ".join(map(format_shift, shifts_s[:MAX_OFFERED]))
    if applied:
        return (
            f"{name} looks a time zone apart, and was shifted by {listed}. "
            "Its training now starts and stops with the GPU's activity."
        )
    if len(shifts_s) > MAX_OFFERED:
        listed += f", among {len(shifts_s)} shifts that fit"
    return f"{name} may {cause}. It would fit if shifted by {listed}."


class _Fit:
    """How well a log's training fits the GPUs' work within `window`, at each of some shifts.

    No single threshold suits both an idle host and a crowded one, so a shift may fit any of several
    views of a GPU. Each of these arrays has a row for each view, and a column for each shift:

    - `busy_share`: for how much of the training the GPU is busy.
    - `inside`: it is busy from the log's first line to its last.
    - `tight`: it also starts and stops with the log.
    - `witnessed`: the readings show such a start or stop, and do not merely begin or end there.
    - `sharp_edges`: how many of the log's two ends meet a witnessed change closely.
    """

    def __init__(
        self, log: Source, shifts_s: Floats, others: Mapping[Source, float], window: Span
    ) -> None:
        times, self._line_gap_s = _training_times(log)
        self.times = times + shifts_s[:, None]
        self._slack_s = float(np.clip(SLACK_SHARE * np.ptp(log.span_s), *SLACK_S))
        bins = int(np.clip(4 * np.ptp(window) / min(self._slack_s, SHARP_S), 8, MAX_BINS))
        self._edges = np.linspace(*window, bins + 1)
        # A short pause may be the job's own, or the gap before the next job.
        views = product(_views(others, self._edges), {self._slack_s, SLACK_S[0]})
        rows = zip(*(self._measure(view, pause_s) for view, pause_s in views), strict=True)
        self.busy_share, self.inside, self.tight, *rest = map(np.array, rows)
        self.witnessed, self.sharp_edges, self._miss_s = rest

    def _measure(self, view: _View, pause_s: float) -> tuple[Any, ...]:
        """Return one view's row of each array, with pauses of up to `pause_s` counted as work."""
        times, edges, (busy, read, interval_s) = self.times, self._edges, view
        starts, ends = edges[streaks(busy)].T
        apart = starts[1:] - ends[:-1] > pause_s
        starts, ends = starts[np.append(True, apart)], ends[np.append(apart, True)]
        resolution_s = edges[1] - edges[0] + interval_s
        slack_s = self._slack_s + resolution_s
        stretch = np.searchsorted(starts - slack_s, times, "right") - 1
        during = (stretch >= 0) & (times <= ends[stretch] + slack_s)
        rise, fall = starts[np.maximum(stretch[:, 0], 0)], ends[stretch[:, -1]]
        miss_s = np.abs([times[:, 0] - rise, fall - times[:, -1]])
        meets = during[:, [0, -1]].T & (miss_s <= slack_s + 2 * self._line_gap_s)
        seen = meets & [rise > edges[:-1][read][0], fall < edges[1:][read][-1]]
        share = during.mean(axis=1)
        inside = (share >= MIN_BUSY_SHARE) & during[:, 0] & during[:, -1]
        sharp = seen & (miss_s <= SHARP_S + resolution_s + self._line_gap_s)
        sharp &= stretch[:, 0] == stretch[:, -1]
        return share, inside, inside & meets.all(0), seen.any(0), sharp.sum(0), miss_s.sum(0)

    def best(self, allowed: Mask) -> list[float]:
        """Return the allowed shifts, best first, leaving out any that is close to a better one."""
        # A minute's difference is noise, and must not outweigh how common a zone is.
        cost_s = np.where(allowed, self._miss_s // 60 * 60, np.inf).min(axis=0)[:STAMPED] + RARITY_S
        near_s = min(np.ptp(self.times[0]) / 2, 2 * (self._slack_s + self._line_gap_s))
        best: list[float] = []
        for row in np.lexsort((np.abs(SHIFTS_S), cost_s))[: np.isfinite(cost_s).sum()]:
            if all(abs(SHIFTS_S[row] - other_s) > near_s for other_s in best):
                best.append(float(SHIFTS_S[row]))
        return best


def _training_times(log: Source) -> tuple[Floats, float]:
    """Return a sample of the times at which a log shows work, and the usual time between lines.

    Times at which it was silent for far longer than usual, as between attempts, are left out.
    """
    columns = [series.keys("time_s") for series in log.parsed.series_with("time_s")]
    columns += [each.starts_s for each in log.parsed.intervals.values()]
    times = np.linspace(*log.span_s, LOG_POINTS)
    if len(logged := max(columns, key=len, default=times)) < 3:
        return times, 0.0
    logged = np.sort(logged[even_rows(len(logged), MAX_BINS)])
    gaps_s = np.diff(logged, prepend=logged[0], append=logged[-1])
    keep = gaps_s[logged.searchsorted(times)] <= max(WAIT_FACTOR * np.median(gaps_s), SLACK_S[1])
    keep[[0, -1]] = True
    return times[keep], 0.0 if log.parsed.intervals else np.ptp(times) / (len(logged) - 1)


def _views(sources: Mapping[Source, float], edges: Floats) -> list[_View]:
    """Return views of the GPUs' work, by power, utilisation and memory and at two thresholds."""
    logs: dict[tuple[object, str], list[tuple[Readings, float]]] = {}
    for source, origin_s in sources.items():
        for (gpu, readings), quantity in product(source.parsed.gpus.items(), MIN_RANGES):
            if quantity in readings:
                logs.setdefault((gpu, quantity), []).append((readings[quantity], origin_s))
    views, steady, peak_w = [], [], 0.0
    for (_, quantity), parts in list(logs.items())[: MAX_GPUS * len(MIN_RANGES)]:
        values = reduce(np.fmax, (_binned(readings, edges + at) for readings, at in parts))
        low, high, read = quantile(values, 0), quantile(values, 1), np.isfinite(values)
        interval_s = max(readings.usual_interval_s for readings, _ in parts)
        peak_w = max(peak_w, high) if quantity == "power_w" else peak_w
        # CodeCarbon logs only while a job runs, so its lowest power is a job's and not idle.
        if high - low >= max(MIN_RANGES[quantity], MIN_CONTRAST * high) and not parts[0][0].is_mean:
            levels = (busy_level(high, share, low) for share in (ANY_WORK, ADDED_LOAD))
            views += [(values > level, read, interval_s) for level in levels]
        elif quantity == "power_w":
            steady.append((high, (read, read, interval_s)))
    # A GPU that never changes is busy throughout, unless another shows what busy looks like.
    views += [view for power_w, view in steady if power_w >= peak_w / 2]
    always = np.ones(len(edges) - 1, bool)
    return views or [(always, always, 0.0)]


def _binned(readings: Readings, edges: Floats) -> Floats:
    """Return each bin's mean power, or for other quantities the reading nearest its middle."""
    if not isinstance(readings, PowerReadings) or len(readings) < 2:
        return readings.nearest((edges[1:] + edges[:-1]) / 2)
    covered_s = np.diff(seconds_within(readings.times_s[readings.stretches], edges))
    return np.diff(readings.energy_j(edges)) / np.where(covered_s > 1e-3, covered_s, np.nan)
