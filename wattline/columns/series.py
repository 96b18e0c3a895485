"""One metric's points in file order, and their smoothed values.

Smoothing comes before downsampling, so that zooming changes no curve.
"""

import secrets
import threading
from copy import copy
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from wattline.columns.arrays import Floats, Ints, carry
from wattline.columns.column import Column, ColumnFolder
from wattline.columns.pyramid import Pyramid

Key = Literal["time_s", "step", "epoch", "line", "point"]
STORED_KEYS: tuple[Key, ...] = ("time_s", "step", "epoch", "line")


FORGOTTEN = 36  # time constants, after which a point weighs less than a float's last bit

_lock = threading.Lock()


class SeriesId(NamedTuple):
    name: str
    split: str
    per: str
    rank: int


class Series:
    """One metric's values in file order, including NaNs.

    Each point has a line number, and can have a time, a step and an epoch. These are its keys, and
    any of them can be an axis. A point that lacks a key gets that of the point before.
    """

    def __init__(self, column_folder: ColumnFolder, keys_of: "Series | None" = None) -> None:
        """`keys_of` is a series from the same lines. The two share keys, and only it adds them."""
        self._column_folder = column_folder
        self.token = secrets.token_hex(8)  # stays as the series grows, and across pickling
        self.track = Pyramid(column_folder)
        self._keys: dict[Key, Column] = {} if keys_of is None else keys_of._keys
        self._backs: dict[Key, Column] = {} if keys_of is None else keys_of._backs
        self._missing = Column(column_folder, np.int64)

    def __len__(self) -> int:
        return len(self.track)

    @property
    def missing(self) -> Ints:
        """The rows that are NaN or infinite."""
        return self._missing.array

    @property
    def step_key(self) -> Key:
        """What stands for the step: the step, else the epoch, else the point's number."""
        return "step" if self.has("step") else "epoch" if self.has("epoch") else "point"

    def has(self, key: Key) -> bool:
        return key in self._keys

    def keys(self, key: Key) -> Floats:
        return np.arange(1.0, len(self) + 1) if key == "point" else self._keys[key].array

    def backs(self, key: Key) -> Ints:
        """The rows at which a key goes back, as after a restart."""
        return self._backs[key].array if key in self._backs else np.empty(0, np.int64)

    def bounds(self, key: Key) -> tuple[float, float]:
        """Return the lowest and the highest value of a key."""
        keys, backs = self.keys(key), self.backs(key)
        return float(keys[np.append(0, backs)].min()), float(keys[np.append(backs - 1, -1)].max())

    def with_times(self, times_s: Floats) -> "Series":
        """The same points at these times, which must not go back. The copy cannot grow."""
        timed, column = copy(self), Column(ColumnFolder())
        column.array = times_s
        timed._keys = self._keys | {"time_s": column}
        return timed

    def add(self, values: Floats, keys: dict[Key, Floats]) -> None:
        at = len(self)
        self.track.write(at, values)
        self._missing.append(np.flatnonzero(~np.isfinite(values)) + at)
        for key, new in keys.items():
            self._add_keys(key, new, at)

    def _add_keys(self, key: Key, new: Floats, at: int) -> None:
        known = np.isfinite(new)
        if key not in self._keys:
            if not known.any():
                return
            self._keys[key] = Column(self._column_folder)
            self._backs[key] = Column(self._column_folder, np.int64)
            self._keys[key].append(np.full(at, new[known.argmax()]))
        column = self._keys[key]
        before = column.array[-1] if at else new[known.argmax()]
        filled = new if known.all() else carry(np.where(known, new, np.nan), before)
        column.append(filled)
        self._backs[key].append(np.flatnonzero(np.diff(filled, prepend=before) < 0) + at)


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
