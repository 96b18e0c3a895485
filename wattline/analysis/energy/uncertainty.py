"""How far an energy that was read may be from the true one."""

import math

import numpy as np

from wattline.analysis.timeline import Timeline

SENSOR_ERROR = 0.03  # an allowance for the sensor itself; see docs/sweeps.md


def energy_uncertainty_j(timeline: Timeline, start_s: float, end_s: float) -> float | None:
    """Allows for the sensor's error, one reading's worth at the ends, and time with no readings."""
    meter = timeline.meter
    energy_j, power_w = meter.between(start_s, end_s)
    if energy_j is None or power_w is None:
        return None
    unread_s = float(meter.unread_s(np.array([start_s, end_s]))[0])
    # Totals from a counter are exact at their ends, however far apart.
    edge_s = 0 if all(gpu.totals_only for gpu in timeline.gpus) else meter.interval_s
    return math.hypot(SENSOR_ERROR * energy_j, power_w * edge_s, power_w * unread_s)
