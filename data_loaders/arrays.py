"""Grouping and filling arrays, also across the pieces in which a file is read."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wattline.columns.arrays import carry
from wattline.columns.column import Floats


def distinct(numbers: NDArray[np.integer]) -> list[int]:
    """Return the distinct numbers in order of first appearance."""
    found: list[int] = pa.array(numbers).unique().to_pylist()
    return found


def factorize(values: NDArray[Any]) -> tuple[NDArray[np.int64], list[Any]]:
    """Return each value's place among the distinct ones, and those in order of first appearance."""
    encoded = pa.array(values).dictionary_encode()
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()


def rows_by_code(codes: NDArray[np.integer]) -> list[NDArray[np.intp]]:
    """Return the rows of each code that occurs, lowest code first. No code may be negative."""
    if not len(codes):
        return []
    codes = codes.astype(np.min_scalar_type(codes.max()))  # short ones are sorted in linear time
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def previous(values: Floats, before: float) -> Floats:
    """Shift values down by one row. The first row gets `before`."""
    return np.concatenate(([before], values))[:-1]


class ForwardFill:
    """Fills NaN with the last number above it, also across the blocks in which a file is read.

    Each call names its column, and the last number of each column is kept for the next call.
    """

    def __init__(self) -> None:
        self._last: dict[str, float] = {}

    def __call__(self, name: str, values: Floats) -> Floats:
        values = carry(values, self._last.get(name, np.nan))
        if len(values):
            self._last[name] = values[-1]
        return values

    def above(self, name: str, values: Floats) -> Floats:
        """Return the last number above each row."""
        before = self._last.get(name, np.nan)
        return previous(self(name, values), before)

    def change(self, name: str, values: Floats) -> Floats:
        """Return each number minus the last one above it."""
        return values - self.above(name, values)

    def total(self, name: str, flags: NDArray[np.bool_]) -> Floats:
        """Return how many flags are set up to each row."""
        return self(name, np.cumsum(flags, dtype=np.float64) + self._last.get(name, 0.0))
