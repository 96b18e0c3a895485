"""Estimates a power sensor's averaging window and delay from the readings around phase changes."""

from dataclasses import dataclass, replace

import numpy as np

from wattline.analysis.kinds import KINDS, SHADED
from wattline.analysis.timeline import TiedSources
from wattline.columns.column import Floats, Ints, Mask

TICK_S = 0.04
MIN_DELAY_S, MAX_DELAY_S, MAX_WINDOW_S = -0.32, 1.0, 1.6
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


@dataclass(frozen=True)
class PowerStretches:
    """The summed power of the GPUs, in a few short stretches around changes of kind."""

    times: Floats
    power_w: Floats
    firsts: Ints  # the row at which each stretch begins


@dataclass(frozen=True)
class SensorFit:
    window_s: float
    delay_s: float
    power_w: tuple[float, ...]  # in the order of KINDS
    fit: float  # the share of the variance within stretches that is explained
    power_sd_w: tuple[float, ...]
    shift_sd_s: float  # of the delay plus half the window
    scatter_w: float  # of the readings around the fit
    ambiguous: bool  # a quite different lag, with other powers, fits about as well

    @property
    def at_limit(self) -> bool:
        """Whether the true lag may lie beyond those that were tried."""
        slack_s = (self.delay_s - MIN_DELAY_S, MAX_DELAY_S - self.delay_s)
        return min(*slack_s, MAX_WINDOW_S - self.window_s) < TICK_S / 2


def spread_rows(rows: range, count: int) -> Ints:
    """Return up to `count` rows, evenly spread but jittered, so that they follow no period."""
    if len(rows) <= count:
        return np.arange(rows.start, rows.stop)
    places = np.arange(count) + np.random.default_rng(0).random(count)
    return rows.start + (places * len(rows) / count).astype(np.int64)


def choose_stretches(group: TiedSources, interval_s: float) -> PowerStretches:
    parts = max(([part for part in gpu.parts if part.power] for gpu in group.gpus), key=len)
    curves = [part.curve("power_w") for part in parts]
    first, last = min(curve.span[0] for curve in curves), max(curve.span[1] for curve in curves)
    length_s = max(float(np.clip((last - first) / 8, *STRETCH_S)), 12 * interval_s)
    # Skip the first readings, which average over a time before the log began.
    times, reached = [np.empty(0)], first + MAX_DELAY_S + MAX_WINDOW_S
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
    around = np.stack([at - 0.001, at + 0.001], axis=1).ravel()
    covered_s = np.diff(group.meter.covered_s(around))[::2]
    read = covered_s > 0.00199
    power_w = np.diff(group.meter.energy_j(around))[::2][read] / covered_s[read]
    return PowerStretches(at[read], power_w, np.flatnonzero(np.diff(numbers[read], prepend=-1)))


def _changes(group: TiedSources, start: float, end: float) -> list[float]:
    """Return a sample of the times at which a block begins or ends, from all over the range."""
    changes = []
    for blocks in group.phase_totals.blocks.values():
        rows = blocks.rows(start, end)
        chosen = spread_rows(range(rows.start, rows.stop), SAMPLED_BLOCKS)
        changes += [*blocks.starts[chosen], *blocks.ends[chosen]]
    return sorted(change for change in changes if start < change < end)


def seconds_by_kind(group: TiedSources, times: Floats) -> Floats:
    """Return the time spent in each of KINDS up to each time, along a new first axis."""
    shaded = [group.phase_totals.blocks[kind].seconds(times) for kind in SHADED]
    return np.stack([*shaded, times - sum(shaded)])


def fit_lag(group: TiedSources, stretches: PowerStretches, interval_s: float) -> SensorFit:
    """Tries every window and delay in whole ticks, then finer steps around the best."""
    step_s = max(float(np.median(np.diff(stretches.times))), interval_s)
    ticks = np.arange(MIN_DELAY_S, MAX_DELAY_S + MAX_WINDOW_S + TICK_S / 2, TICK_S)
    rough = _fit(group, stretches, step_s, ticks)
    nudges_s = np.linspace(-TICK_S, TICK_S, 21)
    near_best = np.add.outer([rough.delay_s, rough.delay_s + rough.window_s], nudges_s)
    fine = _fit(group, stretches, step_s, np.unique(near_best.round(4)))
    # Only the first search has seen the far lags that fit about as well.
    return replace(
        fine,
        ambiguous=rough.ambiguous,
        power_sd_w=tuple(np.maximum(rough.power_sd_w, fine.power_sd_w).tolist()),
        shift_sd_s=max(rough.shift_sd_s, fine.shift_sd_s, TICK_S / 10),
    )


def _fit(group: TiedSources, stretches: PowerStretches, step_s: float, ages_s: Floats) -> SensorFit:
    """Return the best fit among windows that start and end at two of `ages_s` before a reading."""
    near, far = np.triu_indices(len(ages_s), 1)
    allowed = (ages_s[near] <= MAX_DELAY_S) & (ages_s[far] - ages_s[near] <= MAX_WINDOW_S)
    near, far = near[allowed], far[allowed]
    delays_s, windows_s = ages_s[near], ages_s[far] - ages_s[near]
    readings_w = _without_drift(stretches.power_w, stretches.firsts)
    gram, moments = _normal_equations(group, stretches, readings_w, ages_s, near, far)
    count, mean_w = len(readings_w), float(readings_w.mean())
    # No sensor is exact: without a floor, rounding would choose among equally good fits.
    squares = float(readings_w @ readings_w) + count * (0.002 * mean_w) ** 2
    _, errors = _solve(gram + 1e-6 * np.eye(len(KINDS)), moments, squares)
    # Readings within one window of each other err together, and count as one.
    noise = errors.min() / count * max(windows_s[errors.argmin()] / step_s, 1.0)

    # Again, now that the noise tells how much the guesses should weigh against the readings.
    prior_weights, guesses_w = noise / (GUESS_SDS * mean_w) ** 2, GUESSES * mean_w
    gram += np.diag(prior_weights)
    squares += float(prior_weights @ guesses_w**2)
    power_w, errors = _solve(gram, moments + prior_weights * guesses_w, squares)
    best, plausible, rivals = _choose(errors, noise, delays_s, windows_s)
    contested = np.abs(power_w[rivals] - power_w[best]) > RIVAL_POWER_SHARE * power_w[best]
    weights = np.exp(-np.abs(errors - errors[best]) / (2 * noise)) * plausible
    weights /= weights.sum()
    variance = weights @ (power_w - power_w[best]) ** 2 + np.diag(np.linalg.inv(gram[best])) * noise
    scatter = (errors[best] - prior_weights @ (power_w[best] - guesses_w) ** 2) / count
    shifts_s = delays_s + windows_s / 2
    return SensorFit(
        window_s=round(float(windows_s[best]), 4),
        delay_s=round(float(delays_s[best]), 4),
        power_w=tuple(power_w[best].tolist()),
        fit=float(max(1 - scatter / max(readings_w.var(), 1e-9), 0)),
        power_sd_w=tuple(np.sqrt(variance).tolist()),
        shift_sd_s=float(np.sqrt(weights @ (shifts_s - shifts_s[best]) ** 2)),
        scatter_w=float(np.sqrt(scatter)),
        ambiguous=bool(contested[:, : len(SHADED)].any()),
    )


def _choose(
    errors: Floats, noise: float, delays_s: Floats, windows_s: Floats
) -> tuple[int, Mask, Mask]:
    """Return the best lag, the lags that count towards its uncertainty, and the distant ones.

    On a regular schedule, lags far apart fit alike. Those that real sensors have come first.
    """
    ages_s = np.stack([delays_s, delays_s + windows_s], axis=1)

    def within(seconds: float, row: np.intp) -> Mask:
        found: Mask = np.abs(ages_s - ages_s[row]).max(axis=1) <= seconds
        return found

    # The true lag may fit worse than the best by noise, and by falling between two ticks.
    tick_cost = errors[within(1.5 * TICK_S, errors.argmin())].max() - errors.min()
    close = errors <= errors.min() + tick_cost / 2 + 9 * noise
    lo, hi = USUAL_DELAYS_S
    usual = close & (delays_s >= lo) & (delays_s <= hi) & (windows_s <= MAX_USUAL_WINDOW_S)
    pool = usual if usual.any() else close
    nearby = within(NEARBY_S, np.where(pool, errors, np.inf).argmin())
    return int(np.where(nearby, errors, np.inf).argmin()), pool | nearby, pool & ~nearby


def _without_drift(values: Floats, firsts: Ints) -> Floats:
    """Shift each stretch to the common mean along the last axis, to remove slow drift."""
    sizes = np.diff(firsts, append=values.shape[-1])
    offsets = np.add.reduceat(values, firsts, axis=-1) / sizes - values.mean(-1, keepdims=True)
    levelled: Floats = values - np.repeat(offsets, sizes, axis=-1)
    return levelled


def _normal_equations(
    group: TiedSources,
    stretches: PowerStretches,
    readings_w: Floats,
    ages_s: Floats,
    near: Ints,
    far: Ints,
) -> tuple[Floats, Floats]:
    """For each window, the products of the kinds' shares of it, and theirs with the readings.

    A share is a difference of two running totals, so one table of products serves every window.
    """
    totals = seconds_by_kind(group, stretches.times - ages_s[:, None])
    totals = _without_drift(totals - totals[:, :1], stretches.firsts).reshape(-1, len(readings_w))
    products, with_readings = totals @ totals.T, totals @ readings_w
    window_s, kinds = (ages_s[far] - ages_s[near])[:, None], np.arange(len(KINDS)) * len(ages_s)
    near, far = near[:, None] + kinds, far[:, None] + kinds

    def paired(left: Ints, right: Ints) -> Floats:
        found: Floats = products[left[:, :, None], right[:, None, :]]
        return found

    gram = paired(near, near) - paired(near, far) - paired(far, near) + paired(far, far)
    return gram / window_s[:, None] ** 2, (with_readings[near] - with_readings[far]) / window_s


def _solve(gram: Floats, moments: Floats, squares: float) -> tuple[Floats, Floats]:
    """For each lag, the best powers with none below zero, and the sum of squared errors."""
    power_w = np.maximum(np.linalg.solve(gram, moments[..., None])[..., 0], 0)
    for kind in list(range(len(KINDS))) * 8:
        missed = moments[:, kind] - np.einsum("cj,cj->c", gram[:, kind], power_w)
        step_w = missed / np.maximum(gram[:, kind, kind], 1e-6)
        power_w[:, kind] = np.maximum(power_w[:, kind] + step_w, 0)
    explained = np.einsum("ci,ci->c", power_w, 2 * moments - np.einsum("cij,cj->ci", gram, power_w))
    return power_w, np.maximum(squares - explained, 1e-9)
