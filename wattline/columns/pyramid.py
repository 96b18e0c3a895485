"""Chooses the few rows that draw a long curve with every extreme kept."""

import numpy as np

from wattline.columns.arrays import Floats, Ints
from wattline.columns.column import Column, ColumnFolder

BLOCK_ROWS = (64, 2**10, 2**14, 2**18, 2**22)


class Pyramid:
    """A column of values that can quickly give the lowest and highest of any range.

    Beside the values it keeps the two extremes of every 64 rows, of every 1,024, and so on. A view
    of a million rows then reads a few thousand of those, and still shows a spike of a single row.
    """

    def __init__(self, column_folder: ColumnFolder) -> None:
        self._folder = column_folder
        self._values = Column(column_folder)
        self._levels: list[tuple[Column, Column]] = []  # rows and values, two a block

    def __len__(self) -> int:
        return len(self._values)

    @property
    def values(self) -> Floats:
        return self._values.array

    def write(self, at: int, values: Floats) -> None:
        """Replace everything from row `at` on."""
        self._values.write(at, values)
        finer_rows, finer = None, self.values
        for level, size in enumerate(BLOCK_ROWS):
            first, last = at // size, len(self) // size
            if first == last:
                break
            if level == len(self._levels):
                self._levels.append((Column(self._folder, np.int64), Column(self._folder)))
            width = 2 * size // BLOCK_ROWS[level - 1] if level else size
            blocks = finer[first * width : last * width].reshape(-1, width)
            starts = np.arange(first, last)[:, None] * width
            picked = (_extreme_columns(blocks) + starts).ravel()
            rows, kept = self._levels[level]
            rows.write(2 * first, picked if finer_rows is None else finer_rows[picked])
            kept.write(2 * first, finer[picked])
            finer_rows, finer = rows.array, kept.array

    def extremes(self, lo: int, hi: int) -> tuple[int, int] | None:
        """The first rows in [lo, hi) with the lowest and the highest finite value."""
        rows, values = self._cover(lo, hi, len(self._levels) - 1)
        finite = np.isfinite(values)
        if not finite.any():
            return None
        rows, values = rows[finite], values[finite]
        return int(rows[values.argmin()]), int(rows[values.argmax()])

    def pick(self, edges: Ints) -> Ints:
        """The rows that draw the buckets between these row numbers: all, if they are few."""
        lo, hi, buckets = int(edges[0]), int(edges[-1]), len(edges) - 1
        if hi - lo <= 2 * buckets:
            return np.arange(lo, hi)
        usable = sum(size * buckets <= hi - lo for size in BLOCK_ROWS[: len(self._levels)])
        rows, values = self._cover(lo, hi, usable - 1)
        values = np.where(np.isfinite(values), values, np.nan)
        bounds = np.searchsorted(rows, edges)
        sizes = np.diff(bounds)
        starts = bounds[:-1][sizes > 0]
        # Where samples are sparse, one block spans several buckets: each still gets a point.
        picked = [np.array([lo, hi - 1]), edges[:-1][(sizes == 0) & (np.diff(edges) > 0)]]
        for extreme in (np.fmin, np.fmax):
            best = np.repeat(extreme.reduceat(values, starts), sizes[sizes > 0])
            hits = np.flatnonzero(values == best)
            firsts = np.searchsorted(hits, starts)
            picked.append(rows[hits[firsts[firsts < len(hits)]]])
        return np.unique(np.concatenate(picked))

    def _cover(self, lo: int, hi: int, level: int) -> tuple[Ints, Floats]:
        """Rows in order, with their values, that hold the extremes of every block in [lo, hi)."""
        if level < 0:
            return np.arange(lo, hi), self.values[lo:hi]
        size = BLOCK_ROWS[level]
        first, last = -(-lo // size), hi // size
        if first >= last:
            return self._cover(lo, hi, level - 1)
        before = self._cover(lo, first * size, level - 1)
        after = self._cover(last * size, hi, level - 1)
        rows, values = (column.array[2 * first : 2 * last] for column in self._levels[level])
        all_rows, all_values = zip(before, (rows, values), after, strict=True)
        return np.concatenate(all_rows), np.concatenate(all_values)


def _extreme_columns(blocks: Floats) -> Ints:
    """For each row of `blocks`, the places of its lowest and highest finite value, in order."""
    finite = np.isfinite(blocks)
    lows = highs = blocks
    if not finite.all():
        lows, highs = np.where(finite, blocks, np.inf), np.where(finite, blocks, -np.inf)
    low, high = lows.argmin(axis=1), highs.argmax(axis=1)
    return np.stack([np.minimum(low, high), np.maximum(low, high)], axis=1)
