"""Estimates how late a power sensor is, from its readings around changes between train and eval.

Many GPUs report their mean power over the last second or so. A step in the true power then shows as
a ramp: its length gives the window, and its start the delay. The fit tries every window and delay,
each with the power of train, eval and other that explains the readings best.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.kinds import KINDS, SHADED
from wattline.analysis.timeline import TiedSources
from wattline.columns.arrays import Floats, Ints, Mask, rise_between, spread_rows
from wattline.data_loaders.tables import INSTANT_POWER

# How a sensor weighs the past: evenly over a window, or less and less with age.
Response = Literal["average", "exponential", "long tail"]
# Each response's mean age, in widths. The width of an average is its window.
MEAN_AGES: dict[Response, float] = {"average": 0.5, "exponential": 1.0, "long tail": 2.0}
TAIL_SHARE, TAIL_WIDTHS = 0.25, 5.0

TICK_S = 0.04
MIN_DELAY_S, MAX_DELAY_S, MAX_WINDOW_S = -0.32, 1.0, 1.6  # the lags that are tried
# On a strictly regular schedule distant lags fit alike, so those of real sensors come first.
USUAL_DELAYS_S, MAX_USUAL_WINDOW_S = (-0.1, 0.3), 1.15
NEARBY_S = 0.13
RIVAL_POWER_SHARE = 0.1
SAMPLED_BLOCKS = 16  # of each kind; a stretch is laid around their edges
STRETCH_READINGS = 120
STRETCH_S = (4.0, 12.0)  # the shortest and the longest, unless readings are rare
# Each kind's power before the readings are seen, as a share of their mean. It matters only where
# "other" is brief pauses, which a delay can mimic; the GPU is likely to be near idle in those.
GUESSES = np.array([1.0, 1.0, 0.4])
GUESS_SDS = np.array([1.0, 1.0, 0.3])
# The same guess for rival fits: fully idle, or next to no guess at all.
RIVAL_GUESSES = ((np.array([1.0, 1.0, 0.1]), GUESS_SDS), (np.ones(3), np.full(3, 3.0)))
RIVAL_EXCESS = 0.4  # another response counts less and less, until it fits this much worse
MAX_EQUAL_WINDOW_S = 2.4  # for the other responses: twice their mean age
FAVOURED = {"average": 0.9}  # most sensors average over a window, so others must fit clearly better
GPU_SETTLING_S = 0.06  # this much of the lag may be the GPU's own, which widens the uncertainty
TAIL_S, TAIL_AGES = 10.0, 16  # the slower responses reach back this far, in this many steps

# A log may have `power.draw.instant` beside `power.draw`.
MIN_SHARE_OF_ROWS = 0.9
MAX_MISS = 0.5  # of the difference between the two readings, that averaging leaves unexplained
WINDOW_POINTS = 16


def share_within(response: Response, widths: Floats) -> Floats:
    """Return how much of a reading comes from the last `widths` widths of time."""
    if response == "average":
        return np.minimum(widths, 1)
    tail = TAIL_SHARE if response == "long tail" else 0.0
    share: Floats = 1 - (1 - tail) * np.exp(-widths) - tail * np.exp(-widths / TAIL_WIDTHS)
    return share


@dataclass(frozen=True)
class SensorFit:
    """One explanation of the readings: a sensor's lag, and the true power of each kind."""

    response: Response
    width_s: float
    delay_s: float
    power_w: tuple[float, ...]  # in the order of KINDS
    fit: float  # the share of the variance within stretches that is explained
    power_sd_w: tuple[float, ...]
    shift_sd_s: float  # of the mean lag
    scatter_w: float  # of the readings around the fit
    scatter_lasts_s: float  # how long a departure from the fit persists
    ambiguous: bool  # a quite different lag, with other powers, fits about as well
    at_limit: bool  # the true lag may lie beyond those that were tried

    @property
    def window_s(self) -> float:
        """The window of an average that lags as much as this response."""
        return 2 * MEAN_AGES[self.response] * self.width_s

    def ages_s(self, count: int) -> Floats:
        """Return `count` ages such that a reading is the plain mean of the power that long ago.

        The delay is not included.
        """
        widths = np.linspace(0, 1 if self.response == "average" else 5 * TAIL_WIDTHS, 500)
        shares = (np.arange(count) + 0.5) / count
        ages = np.interp(shares, share_within(self.response, widths), widths)
        ages_s: Floats = ages / ages.mean() * self.window_s / 2
        return ages_s


@dataclass(frozen=True)
class PowerStretches:
    """The summed power of the GPUs, in a few short stretches around changes of kind."""

    group: TiedSources
    interval_s: float  # between readings
    times: Floats
    power_w: Floats
    firsts: Ints  # the row at which each stretch begins


def choose_stretches(group: TiedSources, interval_s: float) -> PowerStretches:
    """Pick the readings to fit: a few seconds around each of a sample of the changes of kind."""
    parts = max((gpu.power_logs for gpu in group.gpus), key=len)
    curves = [part.curve("power_w") for part in parts]
    first, last = min(curve.span[0] for curve in curves), max(curve.span[1] for curve in curves)
    length_s = max(float(np.clip((last - first) / 8, *STRETCH_S)), 12 * interval_s)
    times, reached = [np.empty(0)], first
    # If the log begins inside a block, its first readings average over an unknown time before it.
    if seconds_by_kind(group, np.array([first + interval_s]))[: len(SHADED)].any():
        reached += MAX_DELAY_S + MAX_WINDOW_S
    for change in _changes(group, first, last):
        if change < reached:
            continue
        start = max(change - length_s / 2, reached)
        reached = start + length_s
        for curve in curves:
            lo, hi = np.searchsorted(curve.keys, curve.scale.back(np.array([start, reached])))
            times.append(curve.at(spread_rows(range(lo, hi), STRETCH_READINGS)))
    numbers = np.repeat(np.arange(len(times)), [len(own) for own in times])
    at = np.concatenate(times)
    # Across an instant, the meter gives the GPUs' sum even where they are read at different times.
    around = [at - 0.001, at + 0.001]
    covered_s = rise_between(group.meter.covered_s, around)
    read = covered_s > 0.00199
    power_w = rise_between(group.meter.energy_j, around)[read] / covered_s[read]
    firsts = np.flatnonzero(np.diff(numbers[read], prepend=-1))
    return PowerStretches(group, interval_s, at[read], power_w, firsts)


def _changes(group: TiedSources, start: float, end: float) -> list[float]:
    """Return a sample of the times at which a block begins or ends, from all over the range."""
    changes = []
    for blocks in group.phase_totals.blocks.values():
        rows = blocks.rows(start, end)
        chosen = spread_rows(range(rows.start, rows.stop), SAMPLED_BLOCKS)
        changes += [*blocks.starts_s[chosen], *blocks.ends_s[chosen]]
    return sorted(change for change in changes if start < change < end)


def seconds_by_kind(group: TiedSources, times: Floats) -> Floats:
    """Return the time spent in each of KINDS up to each time, along a new first axis."""
    shaded = [group.phase_totals.blocks[kind].seconds(times) for kind in SHADED]
    return np.stack([*shaded, times - sum(shaded)])


def fit_lag(
    stretches: PowerStretches, max_age_s: float = MAX_DELAY_S + MAX_WINDOW_S
) -> tuple[SensorFit, list[tuple[float, SensorFit]]]:
    """Return the sensor's lag that fits the readings best, and its rivals.

    Every window and delay is tried in steps of TICK_S, and then in finer steps around the best. The
    rivals are the fits that other assumptions give, each with a plausibility from 0 to 1, and their
    spread becomes uncertainty. The first is the coarse fit, which the others are compared with.
    """
    ticks = np.arange(MIN_DELAY_S, max_age_s + TICK_S / 2, TICK_S)
    tail_s = np.geomspace(max_age_s + 2 * TICK_S, TAIL_S, TAIL_AGES)
    coarse = _LagSearch(stretches, ticks, np.append(ticks, tail_s))
    fits = [coarse.best(response) for response in MEAN_AGES]
    rough = min(fits, key=lambda fit: fit.scatter_w * FAVOURED.get(fit.response, 1))
    rivals = [(1.0, rough)]
    rivals += [(1.0, coarse.best(rough.response, *guess)) for guess in RIVAL_GUESSES]
    for other in fits:
        excess = (other.scatter_w / rough.scatter_w - 1) / RIVAL_EXCESS
        if other is not rough and excess < 1:
            rivals.append((min(1 - excess, 1.0), other))
    # A GPU that takes a moment to reach a phase's power looks exactly like a later sensor.
    settling_s = np.clip(rough.delay_s + rough.window_s / 2, 0, GPU_SETTLING_S)
    rivals.append((1.0, replace(rough, delay_s=rough.delay_s - float(settling_s))))
    nudges_s = np.linspace(-TICK_S, TICK_S, 21)
    near_best = np.add.outer([rough.delay_s, rough.delay_s + rough.width_s], nudges_s)
    ends_s = np.unique(near_best.round(4))
    ages_s = ends_s if rough.response == "average" else np.union1d(ends_s, coarse.ages_s.round(4))
    fine = _LagSearch(stretches, ends_s, ages_s).best(rough.response)
    # Only the first search has seen the far lags that fit about as well.
    power_sd_w = tuple(np.maximum(rough.power_sd_w, fine.power_sd_w).tolist())
    shift_sd_s = max(rough.shift_sd_s, fine.shift_sd_s, TICK_S / 10)
    best = replace(fine, ambiguous=rough.ambiguous, power_sd_w=power_sd_w, shift_sd_s=shift_sd_s)
    return best, rivals


class _LagSearch:
    """Fits the readings by least squares, for many windows and delays at once.

    A window can begin and end at any two of `ends_s`, in seconds before a reading. The share of a
    reading that falls in one kind is a weighted sum of that kind's running seconds at `ages_s`. So
    the products of those are computed once, and serve every window and response.
    """

    def __init__(self, stretches: PowerStretches, ends_s: Floats, ages_s: Floats) -> None:
        self.ages_s = ages_s
        near_s, far_s = (ends_s[rows] for rows in np.triu_indices(len(ends_s), 1))
        allowed = (near_s <= MAX_DELAY_S) & (far_s - near_s <= MAX_WINDOW_S)
        self._delays_s, self._widths_s = near_s[allowed], (far_s - near_s)[allowed]
        self._reading_gap_s = float(np.median(np.diff(stretches.times)))
        self._step_s = max(self._reading_gap_s, stretches.interval_s)
        self._readings_w = _without_drift(stretches.power_w, stretches.firsts)
        totals = seconds_by_kind(stretches.group, stretches.times - ages_s[:, None])
        self._totals = _without_drift(totals - totals[:, :1], stretches.firsts)
        flat = self._totals.reshape(-1, len(self._readings_w))
        self._products = (flat @ flat.T).reshape(len(KINDS), len(ages_s), len(KINDS), -1)
        self._equations: dict[Response, tuple[Floats, Floats, Floats]] = {}

    def _normal_equations(self, response: Response) -> tuple[Floats, Floats, Floats]:
        """Return for each lag its weights over `ages_s`, and the two sides of its equations."""
        if response not in self._equations:
            widths = np.maximum(self.ages_s - self._delays_s[:, None], 0) / self._widths_s[:, None]
            seen = share_within(response, widths)
            density = np.diff(seen / seen[:, -1:]) / np.diff(self.ages_s)
            weights = np.diff(density, prepend=0, append=0)
            halfway = np.tensordot(weights, self._products, (1, 1))
            gram = np.einsum("cija,ca->cij", halfway, weights)
            moments = weights @ (self._totals @ self._readings_w).T
            self._equations[response] = weights, gram, moments
        return self._equations[response]

    def best(
        self, response: Response, guesses: Floats = GUESSES, guess_sds: Floats = GUESS_SDS
    ) -> SensorFit:
        """Return the best lag of one response.

        `guesses` has each kind's likely power as a share of the mean, and `guess_sds` how unsure
        that is. They decide only what the readings leave open.
        """
        delays_s, widths_s, readings_w = self._delays_s, self._widths_s, self._readings_w
        age_weights, gram, moments = self._normal_equations(response)
        windows_s = 2 * MEAN_AGES[response] * widths_s
        count, mean_w = len(readings_w), float(readings_w.mean())
        # No sensor is exact: without a floor, rounding would choose among equally good fits.
        squares = float(readings_w @ readings_w) + count * (0.002 * mean_w) ** 2
        _, errors = _solve(gram + 1e-6 * np.eye(len(KINDS)), moments, squares)
        # Readings within one window of each other err together, and count as one.
        noise = errors.min() / count * max(windows_s[errors.argmin()] / self._step_s, 1.0)

        # Again, now that the noise tells how much the guesses should weigh against the readings.
        prior_weights, guesses_w = noise / (guess_sds * mean_w) ** 2, guesses * mean_w
        gram = gram + np.diag(prior_weights)
        squares += float(prior_weights @ guesses_w**2)
        power_w, errors = _solve(gram, moments + prior_weights * guesses_w, squares)
        errors[windows_s > MAX_EQUAL_WINDOW_S + 1e-6] = 1e3 * squares
        best, plausible, rivals = _choose(errors, noise, delays_s, widths_s)
        contested = np.abs(power_w[rivals] - power_w[best]) > RIVAL_POWER_SHARE * power_w[best]
        weights = np.exp(-np.abs(errors - errors[best]) / (2 * noise)) * plausible
        weights /= weights.sum()
        variance = weights @ (power_w - power_w[best]) ** 2
        variance += np.diag(np.linalg.inv(gram[best])) * noise
        scatter = (errors[best] - prior_weights @ (power_w[best] - guesses_w) ** 2) / count
        shifts_s = delays_s + windows_s / 2
        widest_s = min(MAX_WINDOW_S, MAX_EQUAL_WINDOW_S / (2 * MEAN_AGES[response]))
        slack_s = delays_s[best] - MIN_DELAY_S, MAX_DELAY_S - delays_s[best]
        residuals_w = readings_w - power_w[best] @ (age_weights[best] @ self._totals)
        return SensorFit(
            response=response,
            width_s=round(float(widths_s[best]), 4),
            delay_s=round(float(delays_s[best]), 4),
            power_w=tuple(power_w[best].tolist()),
            fit=float(max(1 - scatter / max(readings_w.var(), 1e-9), 0)),
            power_sd_w=tuple(np.sqrt(variance).tolist()),
            shift_sd_s=float(np.sqrt(weights @ (shifts_s - shifts_s[best]) ** 2)),
            scatter_w=float(np.sqrt(max(scatter, 0))),
            scatter_lasts_s=_persistence(residuals_w) * self._reading_gap_s,
            ambiguous=bool(contested[:, : len(SHADED)].any()),
            at_limit=bool(min(*slack_s, widest_s - widths_s[best]) < TICK_S / 2),
        )


def _persistence(residuals: Floats) -> float:
    """Return for how many readings an error of the fit lasts, by the summed autocorrelation."""
    power, steps = float(residuals @ residuals), 1.0
    for lag in range(1, min(len(residuals) // 2, STRETCH_READINGS)):
        if (product := float(residuals[lag:] @ residuals[:-lag])) <= 0:
            break
        steps += 2 * product / power
    return steps


def _choose(
    errors: Floats, noise: float, delays_s: Floats, widths_s: Floats
) -> tuple[int, Mask, Mask]:
    """Return the best lag's index, a mask of the plausible lags, and one of those far from it.

    On a regular schedule, lags far apart fit equally well. Those that real sensors have then win.
    """
    ages_s = np.stack([delays_s, delays_s + widths_s], axis=1)

    def within(seconds: float, row: np.intp) -> Mask:
        found: Mask = np.abs(ages_s - ages_s[row]).max(axis=1) <= seconds
        return found

    # The true lag may fit worse than the best by noise, and by falling between two ticks.
    tick_cost = errors[within(1.5 * TICK_S, errors.argmin())].max() - errors.min()
    close = errors <= errors.min() + tick_cost / 2 + 9 * noise
    lo, hi = USUAL_DELAYS_S
    usual = close & (delays_s >= lo) & (delays_s <= hi) & (widths_s <= MAX_USUAL_WINDOW_S)
    pool = usual if usual.any() else close
    nearby = within(NEARBY_S, np.where(pool, errors, np.inf).argmin())
    return int(np.where(nearby, errors, np.inf).argmin()), pool | nearby, pool & ~nearby


def _without_drift(values: Floats, firsts: Ints) -> Floats:
    """Shift each stretch to the common mean along the last axis, to remove slow drift."""
    sizes = np.diff(firsts, append=values.shape[-1])
    offsets = np.add.reduceat(values, firsts, axis=-1) / sizes - values.mean(-1, keepdims=True)
    levelled: Floats = values - np.repeat(offsets, sizes, axis=-1)
    return levelled


def _solve(gram: Floats, moments: Floats, squares: float) -> tuple[Floats, Floats]:
    """For each lag, the best powers with none below zero, and the sum of squared errors."""
    power_w = np.maximum(np.linalg.solve(gram, moments[..., None])[..., 0], 0)
    for kind in list(range(len(KINDS))) * 8:
        missed = moments[:, kind] - np.einsum("cj,cj->c", gram[:, kind], power_w)
        step_w = missed / np.maximum(gram[:, kind, kind], 1e-6)
        power_w[:, kind] = np.maximum(power_w[:, kind] + step_w, 0)
    explained = np.einsum("ci,ci->c", power_w, 2 * moments - np.einsum("cij,cj->ci", gram, power_w))
    return power_w, np.maximum(squares - explained, 1e-9)


def with_instant_power(group: TiedSources) -> TiedSources | None:
    """Return the group with its instantaneous readings as its power, if all its logs have them.

    They lag far less, so the fit is made on them. Comparing the two columns then shows directly how
    much energy the averaged one has not yet reported.
    """
    gpus = []
    for gpu in group.gpus:
        parts = []
        for part, power in gpu.power_logs.items():
            readings = part.readings.get(INSTANT_POWER)
            if readings is None or len(readings) < MIN_SHARE_OF_ROWS * len(power):
                return None
            parts.append(replace(part, readings={"power_w": readings}))
        gpus.append(replace(gpu, parts=parts))
    instant = copy(group)
    instant.gpus, instant.meter = gpus, EnergyMeter(gpus)
    return instant


def averaging_window_s(instant: TiedSources, averaged: PowerStretches) -> float | None:
    """Return the window over which the instantaneous readings average to the `averaged` ones.

    It is None if no window fits: the two are the same, or the instantaneous ones miss too much.
    """
    windows_s = np.append(0.002, np.arange(3 * TICK_S, MAX_WINDOW_S, TICK_S))[:, None]
    starts = averaged.times - windows_s
    meter, shape = instant.meter, starts.shape
    energy_j = meter.energy_j(averaged.times) - meter.energy_j(starts.ravel()).reshape(shape)
    covered_s = meter.covered_s(averaged.times) - meter.covered_s(starts.ravel()).reshape(shape)
    whole = (covered_s > 0.99 * windows_s).all(axis=0)
    misses_w = np.linalg.norm((energy_j / windows_s - averaged.power_w)[:, whole], axis=1)
    best = misses_w.argmin()
    return float(windows_s[best, 0]) if misses_w[best] < MAX_MISS * misses_w[0] else None


def still_in_window_j(instant: TiedSources, window_s: float, times: Floats) -> Floats:
    """Return at each time the energy that was used, but is not yet in the averaged readings."""
    ages_s = (np.arange(WINDOW_POINTS) + 0.5) / WINDOW_POINTS * window_s
    # Where the window has no readings, as before the first, the nearest power stands in.
    earlier = (times - ages_s[:, None]).ravel()
    energy_j, covered_s = (
        total(times + 0.001) - total(earlier).reshape(WINDOW_POINTS, -1).mean(axis=0)
        for total in (instant.meter.energy_j, instant.meter.covered_s)
    )
    ahead_j: Floats = energy_j / np.maximum(covered_s, 1e-9) * window_s / 2
    return ahead_j
