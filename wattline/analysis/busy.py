"""The rule for whether a GPU is busy, which time zones, the job and the findings all use.

Utilisation decides where it was logged. Otherwise power or memory does: a GPU is busy once it is
some share of the way from its idle level to its loaded one. The share depends on the question.
"""

import numpy as np

from wattline.columns.arrays import Floats, Mask

BUSY_UTILIZATION_PCT = 5.0
IDLE_POWER_SHARE = 0.35  # of the busiest GPU's power: the idle level of a GPU never seen idle

# Shares of the way from idle to loaded.
ANY_WORK = 0.25  # even a light stretch of a job, such as an evaluation
HALF_LOAD = 0.5  # the job's own work, and not its setting up; below it, memory has been freed
USUAL_POWER = 0.6  # below this, a job that was training has stopped
ADDED_LOAD = 0.65  # a job on top of another's load


def busy_level(loaded: float, share: float, idle: float = 0.0) -> float:
    """Return the power or memory that divides busy from idle.

    For a GPU that idles at 60 W and trains at 300 W, `ANY_WORK` gives 120 W.
    """
    return idle + share * (loaded - idle)


def is_busy(
    utilization_pct: Floats, power_w: Floats, busy_w: float, busy_pct: float = BUSY_UTILIZATION_PCT
) -> Mask:
    """Return whether a GPU was busy at each moment. One with neither reading counts as not busy."""
    return np.where(np.isfinite(utilization_pct), utilization_pct >= busy_pct, power_w > busy_w)
