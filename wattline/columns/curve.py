"""Places a column of values on the run's timeline."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wattline.columns.arrays import Floats, Ints, Span
from wattline.columns.column import ColumnFolder
from wattline.columns.pyramid import Pyramid

MAX_BISECTED_STRETCHES = 32


@dataclass(frozen=True)
class LinearScale:
    """Moves and stretches, so that `origin` in the source lands on `start` in the run."""

    origin: float = 0.0
    start: float = 0.0
    factor: float = 1.0

    def forward(self, own: Floats) -> Floats:
        return (own - self.origin) * self.factor + self.start

    def back(self, placed: Floats) -> Floats:
        return (placed - self.start) / self.factor + self.origin


@dataclass(frozen=True, eq=False)
class PiecewiseScale:
    """Interpolates between pairs, and holds still past the first and the last."""

    own: Floats
    placed: Floats

    def forward(self, own: Floats) -> Floats:
        return np.interp(own, self.own, self.placed)

    def back(self, placed: Floats) -> Floats:
        own: Floats = np.interp(placed, self.placed, self.own)
        own[placed < self.placed[0]] = -np.inf
        own[placed >= self.placed[-1]] = np.inf
        return own


# Converts a file's own times or steps to positions on the run's timeline, and back.
Scale = LinearScale | PiecewiseScale


def place(scale: Scale, own: float) -> float:
    """Return the position on the timeline of one of a file's own times or steps."""
    return float(scale.forward(np.array([own]))[0])


class Point(NamedTuple):
    at: float  # on the run's timeline
    value: float
    row: int


@dataclass(frozen=True, eq=False)
class Curve:
    """A line to draw: a metric or a GPU's readings, with each value's place on the timeline.

    It copies nothing. `keys` are the file's own times or steps, and `scale` converts only the rows
    that are asked for. `pick` gives the few rows that a view needs.
    """

    track: Pyramid
    keys: Floats  # each value's time or step in its source; they rise, except at the rows `backs`
    scale: Scale
    backs: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    # Further rows that no line leads to.
    breaks: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def values(self) -> Floats:
        return self.track.values

    @property
    def span(self) -> Span:
        firsts, lasts = np.append(0, self.backs), np.append(self.backs - 1, -1)
        return float(self.at(firsts).min()), float(self.at(lasts).max())

    def at(self, rows: Ints | slice) -> Floats:
        """Where these rows lie on the run's timeline."""
        return self.scale.forward(self.keys[rows])

    def point(self, row: int) -> Point:
        return Point(place(self.scale, self.keys[row]), float(self.values[row]), row)

    def extremes(self, start: float = -np.inf, end: float = np.inf) -> tuple[Point, Point] | None:
        """The lowest and the highest finite point in a range."""
        edges = np.array([start, end])
        if tangled := self._untangle(edges):
            inside, track = tangled
            rows = inside[list(track.extremes(0, len(inside)) or ())].tolist()
        else:
            bounds = self._row_edges(edges)
            rows = [row for lo, hi in bounds for row in self.track.extremes(lo, hi) or ()]
        if not rows:
            return None
        values = self.values[rows]
        return self.point(rows[values.argmin()]), self.point(rows[values.argmax()])

    def rows_in(self, start: float, end: float) -> list[range]:
        """The stretches of rows that lie in a range. There are several if the keys go back."""
        edges = np.array([start, end])
        if tangled := self._untangle(edges):
            pieces = np.split(tangled[0], np.flatnonzero(np.diff(tangled[0]) > 1) + 1)
            return [range(rows[0], rows[-1] + 1) for rows in pieces if len(rows)]
        return [range(first, stop) for first, stop in self._row_edges(edges) if first < stop]

    def pick(self, edges: Floats) -> Ints:
        """Return the rows to draw for a view that `edges` cut into buckets about a pixel wide.

        They are each bucket's lowest and highest point, and one beyond either end of the view.
        """
        if tangled := self._untangle(edges):
            kept, track = tangled
            return kept[track.pick(np.linspace(0, len(kept), len(edges)).astype(np.int64))]
        picked = []
        for row_edges in self._row_edges(edges):
            lo, hi = row_edges[0], row_edges[-1]
            picked += [self.track.pick(row_edges), np.array([lo - 1, hi])]
            inside = self.breaks[slice(*np.searchsorted(self.breaks, [lo, hi]))]
            if len(inside) < len(edges):
                picked += [inside - 1, inside]
        rows = np.unique(np.concatenate(picked))
        return rows[(rows >= 0) & (rows < len(self))]

    def _row_edges(self, edges: Floats) -> list[Ints]:
        """For each stretch in which the keys rise, the row at which each edge falls."""
        if len(self.backs) > MAX_BISECTED_STRETCHES:  # and, not being untangled, all in range
            return [np.linspace(0, len(self), len(edges)).astype(np.int64)]
        own, found = self.scale.back(edges), []
        for lo, hi in pairwise([0, *self.backs.tolist(), len(self)]):
            rows = self.keys[lo:hi].searchsorted(own)
            rows[-1] = self.keys[lo:hi].searchsorted(own[-1], "right")
            found.append(rows + lo)
        return found

    def _untangle(self, edges: Floats) -> tuple[Ints, Pyramid] | None:
        """Copy out the rows in range and their values, if the keys go back too often to bisect.

        It is None for an ordinary curve, and if the whole curve is in range.
        """
        if len(self.backs) <= MAX_BISECTED_STRETCHES:
            return None
        first, last = self.span
        if edges[0] <= first and last <= edges[-1]:
            return None
        start, end = self.scale.back(edges[[0, -1]])
        inside = np.flatnonzero((self.keys >= start) & (self.keys <= end))
        track = Pyramid(ColumnFolder())
        track.write(0, self.values[inside])
        return inside, track
