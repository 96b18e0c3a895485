"""The ways in which a power sensor may weigh the past, and what a fit of one of them finds."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from wattline.columns.column import Floats

Shape = Literal["average", "exponential", "long tail"]
# Each shape's mean age, in widths. The width of an average is its window.
MEAN_AGES: dict[Shape, float] = {"average": 0.5, "exponential": 1.0, "long tail": 2.0}
TAIL_SHARE, TAIL_WIDTHS = 0.25, 5.0


def share_within(shape: Shape, widths: Floats) -> Floats:
    """Return the share of a reading that comes from no more than this many widths ago."""
    if shape == "average":
        return np.minimum(widths, 1)
    tail = TAIL_SHARE if shape == "long tail" else 0.0
    share: Floats = 1 - (1 - tail) * np.exp(-widths) - tail * np.exp(-widths / TAIL_WIDTHS)
    return share


@dataclass(frozen=True)
class SensorFit:
    """A sensor's response, and the power of each kind that it implies."""

    shape: Shape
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
        return 2 * MEAN_AGES[self.shape] * self.width_s

    def ages_s(self, count: int) -> Floats:
        """Return the ages of `count` moments that weigh equally in a reading, less the delay."""
        widths = np.linspace(0, 1 if self.shape == "average" else 5 * TAIL_WIDTHS, 500)
        ages = np.interp((np.arange(count) + 0.5) / count, share_within(self.shape, widths), widths)
        ages_s: Floats = ages / ages.mean() * self.window_s / 2
        return ages_s
