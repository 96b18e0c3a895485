"""A mean over seeds, and the confidence interval of the difference between two."""

import math
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95
_ANGLES = np.linspace(0, np.pi / 2, 2049)
_COSINES = np.cos((_ANGLES[1:] + _ANGLES[:-1]) / 2)


class Difference(NamedTuple):
    mean: float
    low: float
    high: float


class Spread(NamedTuple):
    mean: float | None
    sd: float | None  # the sample standard deviation; None for fewer than two values
    n: int

    def minus(self, other: "Spread") -> Difference | None:
        """Return the difference with Welch's interval; None unless both have two values or more."""
        if self.mean is None or other.mean is None or self.sd is None or other.sd is None:
            return None
        own, its = self.sd / math.sqrt(self.n), other.sd / math.sqrt(other.n)
        error = math.hypot(own, its)
        share = (own / error) ** 2 if error else 0.5
        freedom = 1 / (share**2 / (self.n - 1) + (1 - share) ** 2 / (other.n - 1))
        mean, margin = self.mean - other.mean, _t_quantile(freedom) * error
        return Difference(mean, mean - margin, mean + margin)


def _t_quantile(freedom: float) -> float:
    """Return the t within which Student's distribution has CONFIDENCE of its mass, to 4 digits.

    With t = √freedom · tan(a), the density of the angle a is proportional to cos(a)^(freedom - 1).
    That is smooth and bounded, so a sum integrates it, and SciPy is not needed.
    """
    mass = np.cumsum(_COSINES ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, _ANGLES[1:]))
