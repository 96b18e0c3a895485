"""Improves the correction with `power.draw.instant`, where a log has it beside `power.draw`.

The instantaneous readings lag far less, so the fit is made on them. Comparing the two columns then
shows directly how much energy the averaged one has not yet reported.
"""

from dataclasses import replace

import numpy as np

from wattline.analysis.energy.lag import MAX_WINDOW_S, TICK_S, PowerStretches
from wattline.analysis.timeline import TiedSources
from wattline.columns.column import Floats
from wattline.data_loaders.tables import INSTANT_POWER

MIN_SHARE_OF_ROWS = 0.9
MAX_MISS = 0.5  # of the difference between the two readings, that averaging leaves unexplained
WINDOW_POINTS = 16


def with_instant_power(group: TiedSources) -> TiedSources | None:
    """Return the group with its instantaneous readings as its power, if all its logs have them."""
    gpus = []
    for gpu in group.gpus:
        parts = []
        for part, power in gpu.power_logs.items():
            readings = part.readings.get(INSTANT_POWER)
            if readings is None or len(readings) < MIN_SHARE_OF_ROWS * len(power):
                return None
            parts.append(replace(part, readings={"power_w": readings}))
        gpus.append(replace(gpu, parts=parts))
    return replace(group, gpus=gpus)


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
