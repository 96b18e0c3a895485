"""Fits one power for each kind, and the sensor's window and delay, to the power readings."""

from dataclasses import dataclass

import numpy as np

from analysis.column import Floats, Ints
from analysis.kinds import KINDS, SHADED
from analysis.timeline import Group

TICK_S = 0.025  # windows and delays are whole ticks; a window of one tick is none
DELAYS = np.arange(-12, 41)
WINDOWS = np.arange(1, 65)
MAX_STRETCHES = 32
STRETCH_READINGS = 120
STRETCH_S = (4.0, 12.0)  # the shortest and the longest, unless readings are rare
MAX_POWER_FACTOR = 3.0  # of the highest reading: bounds a kind that is too brief to be seen


@dataclass(frozen=True)
class Stretches:
    """The summed power of the GPUs, in a few short stretches around changes of kind."""

    times: Floats
    power_w: Floats
    firsts: Ints  # the row at which each stretch begins


@dataclass(frozen=True)
class Lag:
    window_s: float
    delay_s: float
    power_w: tuple[float, ...]  # in the order of KINDS
    fit: float  # the share of the variance within stretches that is explained
    at_limit: bool  # the best lag is the longest or the shortest that was tried
    power_sd_w: tuple[float, ...]
    shift_sd_s: float  # of the delay plus half the window
    scatter_w: float  # of the readings around the fit


def spread_rows(rows: range, count: int) -> Ints:
    """All the rows, or `count` of them, spread evenly but in step with no pattern."""
    if len(rows) <= count:
        return np.arange(rows.start, rows.stop)
    places = np.arange(count) + np.random.default_rng(0).random(count)
    return rows.start + (places * len(rows) / count).astype(np.int64)


def choose_stretches(group: Group, interval_s: float) -> Stretches:
    parts = max(([part for part in gpu.parts if part.power] for gpu in group.gpus), key=len)
    curves = [part.curve("power_w") for part in parts]
    first, last = min(curve.span[0] for curve in curves), max(curve.span[1] for curve in curves)
    length_s = max(float(np.clip((last - first) / 8, *STRETCH_S)), 12 * interval_s)
    times, reached = [np.empty(0)], first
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
    return Stretches(at[read], power_w, np.flatnonzero(np.diff(numbers[read], prepend=-1)))


def _changes(group: Group, start: float, end: float) -> list[float]:
    """Some moments at which a block begins or ends, from all over the range."""
    changes = []
    for blocks in group.ledger.blocks.values():
        rows = blocks.rows(start, end)
        chosen = spread_rows(range(rows.start, rows.stop), MAX_STRETCHES // 4)
        changes += [*blocks.starts[chosen], *blocks.ends[chosen]]
    return sorted(change for change in changes if start < change < end)


def seconds_by_kind(group: Group, times: Floats) -> Floats:
    """The time spent in each of KINDS up to each time, along a new first axis."""
    shaded = [group.ledger.blocks[kind].seconds(times) for kind in SHADED]
    return np.stack([*shaded, times - sum(shaded)])


def fit_lag(group: Group, stretches: Stretches, interval_s: float) -> Lag:
    """Tries every window and delay. Its errors take in all that fit about as well as the best."""
    windows, delays = (grid.ravel() for grid in np.meshgrid(WINDOWS, DELAYS))
    readings_w = _levelled(stretches.power_w, stretches.firsts)
    gram, moments = _normal_equations(group, stretches, readings_w, windows, delays)
    count, mean_w = len(readings_w), float(readings_w.mean())
    # A faint pull to the mean settles the power of a kind that never occurs.
    pull = 1e-7 * count
    inverse = np.linalg.inv(gram + pull * np.eye(len(KINDS)))
    power_w = np.einsum("cij,cj->ci", inverse, moments + pull * mean_w)
    _keep_within(power_w, gram, moments, MAX_POWER_FACTOR * float(stretches.power_w.max()))
    explained = np.einsum("ci,ci->c", power_w, 2 * moments - np.einsum("cij,cj->ci", gram, power_w))
    # No sensor is exact: without a floor, rounding would choose among equally good fits.
    errors = np.maximum((readings_w @ readings_w - explained) / count, 0) + (0.002 * mean_w) ** 2
    best = int(errors.argmin())

    # Readings within one window of each other err together, and count as one.
    step_s = max(float(np.median(np.diff(stretches.times))), interval_s)
    together = max(windows[best] * TICK_S / step_s, 1.0)
    weights = (errors / errors[best]) ** (-count / together / 2)
    weights /= weights.sum()
    variance = weights @ (power_w - power_w[best]) ** 2
    variance += np.minimum(np.diag(inverse[best]) * errors[best] * together, mean_w**2)
    shifts_s = (delays + windows / 2) * TICK_S
    return Lag(
        window_s=round(float(windows[best] * TICK_S), 3),
        delay_s=round(float(delays[best] * TICK_S), 3),
        power_w=tuple(power_w[best].tolist()),
        fit=float(max(1 - errors[best] / max(readings_w.var(), 1e-9), 0)),
        at_limit=bool(windows[best] == WINDOWS[-1] or delays[best] in (DELAYS[0], DELAYS[-1])),
        power_sd_w=tuple(np.sqrt(variance).tolist()),
        shift_sd_s=float(np.sqrt(weights @ (shifts_s - shifts_s[best]) ** 2 + TICK_S**2 / 48)),
        scatter_w=float(np.sqrt(errors[best])),
    )


def _levelled(values: Floats, firsts: Ints) -> Floats:
    """Each stretch moved to the common mean along the last axis, which takes out slow drift."""
    sizes = np.diff(firsts, append=values.shape[-1])
    offsets = np.add.reduceat(values, firsts, axis=-1) / sizes - values.mean(-1, keepdims=True)
    levelled: Floats = values - np.repeat(offsets, sizes, axis=-1)
    return levelled


def _normal_equations(
    group: Group, stretches: Stretches, readings_w: Floats, windows: Ints, delays: Ints
) -> tuple[Floats, Floats]:
    """For each lag, the products of the kinds' shares of the window, and with the readings.

    A share is a difference of two running totals, so one table of products serves every lag.
    """
    ticks = np.arange(DELAYS[0], DELAYS[-1] + WINDOWS[-1] + 1)
    totals = seconds_by_kind(group, stretches.times - ticks[:, None] * TICK_S)
    totals = _levelled(totals - totals[:, :1], stretches.firsts).reshape(-1, len(readings_w))
    products, with_readings = totals @ totals.T, totals @ readings_w
    near = (delays - DELAYS[0])[:, None] + np.arange(len(KINDS)) * len(ticks)
    far, window_s = near + windows[:, None], windows[:, None] * TICK_S

    def paired(left: Ints, right: Ints) -> Floats:
        found: Floats = products[left[:, :, None], right[:, None, :]]
        return found

    gram = paired(near, near) - paired(near, far) - paired(far, near) + paired(far, far)
    return gram / window_s[:, None] ** 2, (with_readings[near] - with_readings[far]) / window_s


def _keep_within(power_w: Floats, gram: Floats, moments: Floats, limit_w: float) -> None:
    """Moves each solution to the best one with no power below zero or above the limit."""
    np.clip(power_w, 0, limit_w, out=power_w)
    for kind in list(range(len(KINDS))) * 8:
        missed = moments[:, kind] - np.einsum("cj,cj->c", gram[:, kind], power_w)
        step_w = missed / np.maximum(gram[:, kind, kind], 1e-3)
        power_w[:, kind] = np.clip(power_w[:, kind] + step_w, 0, limit_w)
