"""Finds a log that is a time zone apart from the GPU logs, by how its training fits their activity.

The log and each GPU are sampled at a fixed number of points, so the cost does not grow with rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from wattline.analysis.busy import ADDED_LOAD, ANY_WORK, busy_level
from wattline.analysis.files.source import ParsedTables, Source
from wattline.analysis.units import format_shift
from wattline.columns.arrays import even_rows, streaks
from wattline.columns.column import Floats, Mask
from wattline.columns.curve import Span
from wattline.columns.readings import PowerReadings, Readings

HOUR_S = 3600.0
# A log is tried at every quarter hour, up to 19 hours either way.
SHIFTS_S = np.arange(-19 * 4, 19 * 4 + 1) * HOUR_S / 4
# Few places are half an hour off, and fewer a quarter: such a shift must fit this much better.
RARITY_S = np.where(SHIFTS_S % HOUR_S == 0, 0.0, np.where(SHIFTS_S % 1800 == 0, 300.0, 600.0))
SAME_TIME_S = 300.0  # logs that start and end this close to each other need no check
SLACK_SHARE, SLACK_S = 0.1, (30.0, 600.0)  # how far training's ends may lie from the GPU's
SHARP_S = 90.0  # on a busy host, only ends that meet this closely are more than chance
LOG_POINTS, MAX_BINS, MAX_GPUS, MAX_OFFERED = 256, 4096, 32, 4
# A quantity shows activity if it varies by this much, and by MIN_CONTRAST of its highest value.
MIN_RANGES = {"power_w": 10.0, "utilization_pct": 20.0, "memory_mib": 200.0}
MIN_CONTRAST = 0.25
MIN_BUSY_SHARE = 0.85
WAIT_FACTOR = 10.0  # times the usual gap between lines


@dataclass(frozen=True)
class ZoneAdvice:
    """The shifts of a file's clock that fit the GPUs' activity, best first."""

    shifts_s: tuple[float, ...]
    applied: bool  # the only one has been applied; otherwise they are offered
    stamped_s: float | None  # the shift at which the stamps overlap as they stand, if they do
    text: str


@dataclass(frozen=True)
class ZoneVerdict:
    confirmed: bool = False  # the GPUs start and stop with the log as it is stamped
    refuted: bool = False  # as it is stamped, most of the log has no busy GPU
    advice: ZoneAdvice | None = None


@dataclass(frozen=True)
class _Training:
    """A sample of the times at which a log shows work, in seconds from the anchor's start."""

    times: Floats
    slack_s: float
    line_gap_s: float  # work begins about this long before the first line that reports it


@dataclass(frozen=True)
class _BusyStretches:
    """When one GPU was busy, going by one quantity and one threshold."""

    starts: Floats
    ends: Floats
    logged: Span  # the span of the readings
    resolution_s: float


@dataclass(frozen=True)
class _Fit:
    """How well the training fits the GPUs' work if it is shifted.

    Each array has a row for each `_BusyStretches`, and a column for each shift that was tried.
    """

    busy_share: Floats
    inside: Mask  # the GPU is busy from the log's first line to its last
    edges: Floats  # how many of the log's two ends meet a start or stop of the GPU
    witnessed: Mask  # the readings show such a change, and do not merely begin or end there
    sharp_edges: Floats  # how many of the two ends meet a witnessed change closely
    miss_s: Floats  # how far the two ends are from the nearest start and stop

    @property
    def tight(self) -> Mask:
        """Where a GPU is busy throughout the log, and also starts and stops with it."""
        tight: Mask = self.inside & (self.edges == 2)
        return tight


def judge_zone(
    log: Source, others: Mapping[Source, float], origin_s: float, stamped_s: float | None
) -> ZoneVerdict:
    """Decide whether a log's stamps are in the GPU logs' time zone, and if not, which shift fits.

    The log is tried at every quarter of an hour. A shift fits if a GPU is then busy while the log
    trains, and it fits better if that GPU also starts and stops with the log. So a log of 02:00 to
    03:00, beside a GPU that works only from 10:00 to 11:00, is shifted by +8 h.

    `others` maps each GPU log to what its clock showed at the anchor's start, and `origin_s` is the
    same for this log. `stamped_s` is the shift at which the stamps already overlap, or None if they
    do not.
    """
    spans = np.array([np.subtract(s.parsed.span_s or (0, 0), at) for s, at in others.items()])
    first, last = spans.min(), spans.max()
    start, end = np.subtract(log.parsed.span_s or (0, 0), origin_s)
    # It may start and end with all the GPU logs or, as one attempt of several, with its own.
    misses_s = np.abs(np.vstack([spans, (first, last)]) - (start, end) - (stamped_s or 0))
    if stamped_s is not None and misses_s.max(axis=1).min() < SAME_TIME_S:
        return ZoneVerdict(confirmed=True)
    lo, hi = max(first, start + SHIFTS_S[0] - HOUR_S), min(last, end + SHIFTS_S[-1] + HOUR_S)
    if lo >= hi:
        return ZoneVerdict()
    training = _sample_training(log, origin_s)
    activity = list(_activity(others, lo, hi, training))
    activity = activity or [_BusyStretches(np.array([lo]), np.array([hi]), (lo, hi), 0.0)]
    fit = _fit(training, activity, SHIFTS_S)
    tight = _best_shifts(fit, fit.tight, training)
    witnessed = _best_shifts(fit, fit.tight & fit.witnessed, training)
    sharp = _best_shifts(fit, fit.inside & (fit.sharp_edges == 2), training)
    # One shift is applied unasked only if no other GPU work could hold the training.
    holding = _best_shifts(fit, fit.inside, training)
    sure = len(witnessed) == 1 and (
        len(holding) == 1 or (sharp == witnessed and not sharp[0] % HOUR_S)
    )
    witnessed = list(dict.fromkeys(sharp + witnessed))
    # A file that states its zone is believed, unless the GPUs' idleness speaks against it.
    believed = all(source.parsed.info.clock == "utc" for source in (log, *others))

    def verdict(shifts_s: list[float], doubt: str, sure: bool, refuted: bool) -> ZoneVerdict:
        if not (shifts_s := [shift_s for shift_s in shifts_s if shift_s != stamped_s]):
            return ZoneVerdict()
        applied = sure and len(shifts_s) == 1 and not believed and not log.parsed.gpus
        text = _explain(log.name, shifts_s, doubt, applied, believed)
        advice = ZoneAdvice(tuple(shifts_s[:MAX_OFFERED]), applied, stamped_s, text)
        return ZoneVerdict(refuted=refuted and not believed, advice=advice)

    if stamped_s is None:
        # One of the two logs may cover only a part of the other.
        least_share = min(1.0, (hi - lo) / max(end - start, 1e-9)) / 2
        partly = fit.busy_share >= max(least_share, 0.95 * fit.busy_share.max(), 1e-9)
        shifts_s = witnessed or tight or _best_shifts(fit, partly, training)
        return verdict([shift_s for shift_s in shifts_s if shift_s], "", sure, True)
    stamped = _fit(training, activity, np.array([stamped_s]))
    if stamped.inside.any():
        confirmed = bool(stamped.tight.any())
        if believed or (stamped.inside & (stamped.sharp_edges > 0)).any():
            return ZoneVerdict(confirmed=confirmed)
        fits_in_part = confirmed or (stamped.inside & stamped.witnessed).any()
        witnessed = sharp or ([] if fits_in_part else witnessed)
        # Where many shifts fit, the load comes in bursts and they fit by chance.
        if not 0 < len(witnessed) <= MAX_OFFERED:
            return ZoneVerdict(confirmed=confirmed)
        return verdict(witnessed, "no GPU starts and stops with its training", False, False)
    doubt = "its training falls where no GPU is seen to be busy"
    refuted = bool(stamped.busy_share.max() < 0.5)
    if tight:
        return verdict(witnessed or tight, doubt, sure, refuted)
    logged = (training.times + stamped_s >= first) & (training.times + stamped_s <= last)
    if stamped.busy_share.max() < logged.mean() / 2:
        return verdict(_best_shifts(fit, fit.inside, training), doubt, False, False)
    return ZoneVerdict()


def _explain(name: str, shifts_s: list[float], doubt: str, applied: bool, believed: bool) -> str:
    listed = " or ".join(map(format_shift, shifts_s[:MAX_OFFERED]))
    if applied:
        return (
            f"{name} looks a time zone apart, and was shifted by {listed}. "
            "Its training now starts and stops with the GPU's activity."
        )
    if len(shifts_s) > MAX_OFFERED:
        listed += f", among {len(shifts_s)} shifts that fit"
    cause = "have a wrong clock" if believed else "be a time zone apart"
    doubt = doubt and f": as stamped, {doubt}"
    return f"{name} may {cause}{doubt}. It would fit if shifted by {listed}."


def _sample_training(log: Source, origin_s: float) -> _Training:
    parsed = log.parsed
    columns = [series.keys("time_s") for series in parsed.series_with("time_s")]
    longest = max(map(len, columns), default=0)
    start, end = parsed.span_s or (0.0, 0.0)
    if longest > 1 and not parsed.intervals:
        columns = sorted(columns, key=len)[-8:]
        rows = np.linspace(0, 1, LOG_POINTS)
        times = np.unique([own[(rows * (len(own) - 1)).astype(np.int64)] for own in columns])
        line_gap_s = (end - start) / (longest - 1)
    else:
        times, line_gap_s = _outside_waits(np.linspace(start, end, LOG_POINTS), parsed), 0.0
    slack_s = float(np.clip(SLACK_SHARE * (end - start), *SLACK_S))
    return _Training(times - origin_s, slack_s, line_gap_s)


def _outside_waits(times: Floats, parsed: ParsedTables) -> Floats:
    """Drop the times at which a log was silent for far longer than usual, as between attempts."""
    columns = [series.keys("time_s") for series in parsed.series_with("time_s")]
    columns += [each.starts_s for each in parsed.intervals.values()]
    logged = max(columns, key=len, default=times)
    logged = np.sort(logged[even_rows(len(logged), min(len(logged), MAX_BINS))])
    if len(gaps_s := np.diff(logged, prepend=logged[:1], append=logged[-1:])) < 4:
        return times
    keep = gaps_s[logged.searchsorted(times)] <= max(WAIT_FACTOR * np.median(gaps_s), SLACK_S[1])
    keep[[0, -1]] = True
    return times[keep]


def _activity(
    sources: Mapping[Source, float], start: float, end: float, training: _Training
) -> Iterator[_BusyStretches]:
    """Yield several views of when each GPU was busy, by power, utilisation and memory.

    No single threshold suits both an idle host and a crowded one, so a shift may fit any view.
    """
    logs: dict[tuple[str, str], list[tuple[dict[str, Readings], float]]] = {}
    for source, origin_s in sources.items():
        for gpu, readings in source.parsed.gpus.items():
            logs.setdefault(gpu, []).append((readings, origin_s))
    bins = int(np.clip(4 * (end - start) / min(training.slack_s, SHARP_S), 8, MAX_BINS))
    edges = np.linspace(start, end, bins + 1)
    steady, peak_w = [], 0.0
    for parts in list(logs.values())[:MAX_GPUS]:
        interval_s = max(next(iter(readings.values())).usual_interval_s for readings, _ in parts)
        varies, own_w, logged = False, 0.0, np.zeros(bins, bool)
        for quantity, min_range in MIN_RANGES.items():
            values = np.full(bins, np.nan)
            for readings, origin_s in parts:
                if quantity in readings:
                    values = np.fmax(values, _binned(readings[quantity], edges + origin_s))
            if np.isnan(values).all():
                continue
            low, high, logged = np.nanmin(values), np.nanmax(values), logged | np.isfinite(values)
            own_w = high if quantity == "power_w" else own_w
            # CodeCarbon logs only while a job runs, so its lowest power is a job's and not idle.
            jobs_only = all(it[quantity].is_mean for it, _ in parts if quantity in it)
            if not jobs_only and high - low >= max(min_range, MIN_CONTRAST * high):
                varies = True
                for share in (ANY_WORK, ADDED_LOAD):
                    busy = values > busy_level(high, share, low)
                    # A short pause may be the job's own, or the gap before the next job.
                    for pause_s in (training.slack_s, SLACK_S[0]):
                        yield _stretches(busy, logged, edges, interval_s, pause_s)
        peak_w = max(peak_w, own_w)
        if logged.any() and not varies:
            steady.append((own_w, _stretches(logged, logged, edges, interval_s, training.slack_s)))
    # A GPU that never changes is busy throughout, unless another shows what busy looks like.
    yield from (stretches for power_w, stretches in steady if power_w >= peak_w / 2)


def _binned(readings: Readings, edges: Floats) -> Floats:
    """Return each bin's mean power, or for other quantities the reading nearest its middle."""
    if not isinstance(readings, PowerReadings) or len(readings) < 2:
        return readings.nearest((edges[1:] + edges[:-1]) / 2)
    covered_s = np.diff(readings.covered_s(edges))
    return np.diff(readings.energy_j(edges)) / np.where(covered_s > 1e-3, covered_s, np.nan)


def _stretches(
    busy: Mask, logged: Mask, edges: Floats, interval_s: float, max_pause_s: float
) -> _BusyStretches:
    """Turn busy bins into stretches of time, joining those with only a short pause between."""
    starts, ends = edges[streaks(busy)].T
    apart = starts[1:] - ends[:-1] > max_pause_s
    first, last = np.flatnonzero(logged)[[0, -1]]
    return _BusyStretches(
        starts[np.append(True, apart)],
        ends[np.append(apart, True)],
        (edges[first], edges[last + 1]),
        edges[1] - edges[0] + interval_s,
    )


def _fit(training: _Training, activity: list[_BusyStretches], shifts_s: Floats) -> _Fit:
    times, rows = training.times + shifts_s[:, None], []
    for busy in activity:
        slack_s = training.slack_s + busy.resolution_s
        stretch = np.searchsorted(busy.starts - slack_s, times, "right") - 1
        during = (stretch >= 0) & (times <= busy.ends[stretch] + slack_s)
        rise, fall = busy.starts[np.maximum(stretch[:, 0], 0)], busy.ends[stretch[:, -1]]
        miss_s = np.abs([times[:, 0] - rise, fall - times[:, -1]])
        meets = during[:, [0, -1]].T & (miss_s <= slack_s + 2 * training.line_gap_s)
        seen = np.array([rise > busy.logged[0], fall < busy.logged[1]])
        share = during.mean(axis=1)
        inside = (share >= MIN_BUSY_SHARE) & during[:, 0] & during[:, -1]
        sharp = meets & seen & (miss_s <= SHARP_S + busy.resolution_s + training.line_gap_s)
        sharp &= stretch[:, 0] == stretch[:, -1]
        witnessed = (meets & seen).any(0)
        rows.append((share, inside, meets.sum(0), witnessed, sharp.sum(0), miss_s.sum(0)))
    return _Fit(*map(np.array, zip(*rows, strict=True)))


def _best_shifts(fit: _Fit, allowed: Mask, training: _Training) -> list[float]:
    """Return the allowed shifts, best first, leaving out any that is close to a better one."""
    # A minute's difference is noise, and must not outweigh how common a zone is.
    cost_s = np.where(allowed, fit.miss_s // 60 * 60, np.inf).min(axis=0) + RARITY_S
    near_s = min(np.ptp(training.times) / 2, 2 * (training.slack_s + training.line_gap_s))
    best: list[float] = []
    for row in np.lexsort((np.abs(SHIFTS_S), cost_s))[: np.isfinite(cost_s).sum()]:
        if all(abs(SHIFTS_S[row] - other_s) > near_s for other_s in best):
            best.append(float(SHIFTS_S[row]))
    return best
