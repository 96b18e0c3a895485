"""The types of arrays, and small operations on them, for the readers, columns and analysis."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Span = tuple[float, float]  # a start and an end

_GOLDEN_RATIO = 0.618034  # its multiples, modulo 1, spread evenly and never repeat


def carry(values: Floats, before: float) -> Floats:
    """Fill forward: replace each NaN by the last number above it, or by `before` if there is none.

    With `before` 0, `[nan, 1, nan, 2]` becomes `[0, 1, 1, 2]`.
    """
    missing = np.flatnonzero(np.isnan(values))
    if len(missing) in (0, len(values)):
        return np.full(len(values), before, np.float64) if len(missing) else values
    # Each stretch of NaN is filled at once, from the row above its first.
    firsts = np.flatnonzero(np.diff(missing, prepend=-2) > 1)
    fills = np.where(missing[firsts] > 0, values[missing[firsts] - 1], before)
    filled = values.copy()
    filled[missing] = np.repeat(fills, np.diff(firsts, append=len(missing)))
    return filled


def quantile(values: Floats, fraction: float) -> float:
    """Return the finite value that is nearest to a quantile, or NaN if none is finite."""
    ordered = np.sort(values[np.isfinite(values)])
    return float(ordered[round(fraction * (len(ordered) - 1))]) if len(ordered) else np.nan


def usual_gap(keys: Floats) -> float:
    """Return the median rise from one time or step to the next, or 0 if they never rise.

    Only the first thousand are looked at, so that the answer stays the same as a log grows.
    """
    gaps = np.diff(keys[:1000])
    gaps = np.sort(gaps[gaps > 0])  # several times quicker than np.median
    return float(gaps[(len(gaps) - 1) // 2] + gaps[len(gaps) // 2]) / 2 if len(gaps) else 0.0


def streaks(mask: Mask) -> Ints:
    """Return a row for each streak of True: its first index, and the index after its last.

    `[False, True, True, False, True]` gives `[[1, 3], [4, 5]]`.
    """
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def spread_rows(rows: range, count: int) -> Ints:
    """Return a sample of up to `count` rows from all over a range, the same on every call.

    The rows are jittered, since even steps could meet a periodic signal always at one point.
    """
    if len(rows) <= count:
        return np.arange(rows.start, rows.stop)
    places = np.arange(count) + np.random.default_rng(0).random(count)
    return rows.start + (places * len(rows) / count).astype(np.int64)


def even_rows(length: int, count: int) -> Ints:
    """Return up to `count` evenly spaced rows of an array, with its first and its last."""
    return np.linspace(0, length - 1, min(count, length)).astype(np.int64)


def jitter(count: int) -> Floats:
    """Return `count` fractions from 0 to 1, by which to shift samples off a regular schedule."""
    return np.arange(count, dtype=np.float64) * _GOLDEN_RATIO % 1


def enclosing(spans: Iterable[Span | None]) -> Span:
    """Return the span from the earliest start to the latest end. At least one must be given."""
    starts, ends = zip(*filter(None, spans), strict=True)
    return float(min(starts)), float(max(ends))


def seconds_within(spans: ArrayLike, times_s: Floats) -> Floats:
    """Return how many seconds of some spans, which are in order, have passed by each time.

    With the spans `[(10, 20), (30, 40)]`, the time 35 gives 15.
    """
    if not len(edges_s := np.ravel(spans)):
        return np.zeros(len(times_s))
    lengths_s = np.diff(edges_s, prepend=edges_s[0])
    lengths_s[::2] = 0
    inside_s: Floats = np.interp(times_s, edges_s, lengths_s.cumsum())
    return inside_s


def rise_between(running_total: Callable[[Floats], Floats], edges: ArrayLike) -> Floats:
    """Return how much a running total, such as energy, rises within each of some spans.

    `edges` has two rows: the spans' starts and their ends.
    """
    rises: Floats = np.diff(running_total(np.ravel(edges)).reshape(2, -1), axis=0)[0]
    return rises


def distinct(numbers: NDArray[np.integer]) -> list[int]:
    """Return the distinct numbers in order of first appearance."""
    found: list[int] = pa.array(numbers).unique().to_pylist()
    return found


def factorize(values: NDArray[Any]) -> tuple[Ints, list[Any]]:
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

    def total(self, name: str, flags: Mask) -> Floats:
        """Return how many flags are set up to each row."""
        return self(name, np.cumsum(flags, dtype=np.float64) + self._last.get(name, 0.0))
