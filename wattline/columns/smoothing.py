"""Smoothed metrics. Smoothing comes before downsampling, so that zooming changes no curve."""

import threading
from functools import lru_cache

import numpy as np

from wattline.columns.column import ColumnFolder, Floats
from wattline.columns.pyramid import Pyramid
from wattline.columns.series import Series

FORGOTTEN = 36  # time constants, after which a point weighs less than a float's last bit

_lock = threading.Lock()


def smoothed(values: Floats, weight: float) -> Floats:
    """A debiased exponential moving average. A missing value stays so, and has no weight."""
    import pandas as pd  # slow to import, and only charts smooth

    finite = np.isfinite(values)
    mean = pd.Series(np.where(finite, values, np.nan)).ewm(alpha=1 - weight, ignore_na=True).mean()
    return np.where(finite, mean.to_numpy(), np.nan)


def smoothed_track(series: Series, weight: float) -> Pyramid:
    """The smoothed series, which may run on past it. After growth only the new end is computed."""
    with _lock:
        track = _kept(series.token, weight)
        if (done := len(track)) < len(series):
            start = max(done - int(FORGOTTEN / (1 - weight)) - len(series.missing), 0)
            track.write(done, smoothed(series.track.values[start:], weight)[done - start :])
    return track


@lru_cache(maxsize=32)
def _kept(_token: str, _weight: float) -> Pyramid:
    return Pyramid(ColumnFolder())
