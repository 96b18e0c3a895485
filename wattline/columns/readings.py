"""One GPU's readings of one quantity in time order, with their holes and running energy."""

import secrets

import numpy as np

from wattline.columns.arrays import Floats, Ints, usual_gap
from wattline.columns.column import Column, ColumnFolder
from wattline.columns.pyramid import Pyramid

HOLE_MIN_S = 30.0
HOLE_FACTOR = 10.0
NEIGHBOURS = 5
MANY_TIMES = 2**12
LOOK_BACK_ROWS = 512  # enough to hold NEIGHBOURS intervals even where many rows share a stamp


def find_holes(times_s: Floats) -> Ints:
    """The rows that follow a hole: a gap over 30 s and ten times the usual one on both sides."""
    gaps_s = times_s[1:] - times_s[:-1]
    if not len(gaps_s) or gaps_s.max() <= HOLE_MIN_S:
        return np.empty(0, np.int64)
    rows = np.flatnonzero(gaps_s > 0)
    gaps_s = gaps_s[rows]
    long = np.flatnonzero(gaps_s > HOLE_MIN_S)
    padded = np.pad(gaps_s, NEIGHBOURS, constant_values=np.nan)
    sides = np.lib.stride_tricks.sliding_window_view(padded, NEIGHBOURS)
    usual_s = np.fmax(_medians(sides[long]), _medians(sides[long + NEIGHBOURS + 1]))
    return rows[long[gaps_s[long] > HOLE_FACTOR * usual_s]] + 1


def _medians(rows: Floats) -> Floats:
    """Each row's median without its NaNs; NaN for a row that has nothing else."""
    ordered, counts = np.sort(rows), np.isfinite(rows).sum(axis=1)
    each = np.arange(len(rows))
    medians: Floats = (ordered[each, (counts - 1) // 2] + ordered[each, counts // 2]) / 2
    return medians


class Readings:
    """One GPU's readings of one quantity, such as its memory, sorted by time.

    A missing reading is not stored. A long gap is a hole: no line is drawn across it, and no energy
    is counted in it. Times are on the file's own clock.
    """

    def __init__(self, column_folder: ColumnFolder) -> None:
        self.token = secrets.token_hex(8)  # stays the same for as long as rows are only appended
        self.track = Pyramid(column_folder)
        self._times = Column(column_folder)
        self._holes = Column(column_folder, np.int64)
        self._declared = Column(column_folder)
        self.is_mean = False  # each pair of rows is a span's mean, so a long span is no hole
        self.usual_interval_s = 0.0

    def __len__(self) -> int:
        return len(self.track.values)

    @property
    def times_s(self) -> Floats:
        return self._times.array[: len(self.track.values)]

    @property
    def span_s(self) -> tuple[float, float]:
        return self.times_s[0], self.times_s[-1]

    @property
    def holes(self) -> Ints:
        """The rows that follow a hole."""
        return self._holes.array

    def add(self, times_s: Floats, values: Floats, resumed_s: Floats) -> None:
        """Add readings, in any order. `resumed_s` are times that the file says follow a hole."""
        if len(resumed_s):
            self._declared.write(0, np.union1d(self._declared.array, resumed_s))
        if not len(times_s):
            return
        at = int(self.times_s.searchsorted(times_s.min(), "right"))
        if at < len(self):
            self.token = secrets.token_hex(8)
        if at < len(self) or (times_s[1:] < times_s[:-1]).any():
            times_s = np.concatenate([self.times_s[at:], times_s])
            order = np.argsort(times_s, kind="stable")
            times_s = times_s[order]
            values = np.concatenate([self.track.values[at:], values])[order]
        if len(self._times) == len(self):  # else one that shares the column has added them
            self._times.write(at, times_s)
        self.track.write(at, values)
        self.usual_interval_s = usual_gap(self.times_s)
        # New rows can change the verdict on the last gaps before them.
        self._update(max(at - LOOK_BACK_ROWS, 0))

    def drop_from(self, time_s: float) -> None:
        """Remove the readings at and after a time."""
        at, nothing = int(np.searchsorted(self.times_s, time_s)), np.empty(0)
        self._declared.write(int(np.searchsorted(self._declared.array, time_s)), nothing)
        self._holes.write(int(np.searchsorted(self.holes, at)), nothing)
        self._times.write(at, nothing)
        self.track.write(at, nothing)

    def share_times(self, first: "Readings", own_s: Floats, firsts_s: Floats) -> None:
        """Use one time column with `first` for as long as both are read at the same moments.

        Call it before either adds its new times, which are `own_s` and `firsts_s`.
        """
        if len(self) + len(first) and self._times is not first._times:
            return
        follows = (firsts_s[:1] >= first.times_s[-1:]).all()
        in_order = follows and (firsts_s[1:] >= firsts_s[:-1]).all()
        together = in_order and np.array_equal(own_s, firsts_s)
        self._times = first._times if together else self._times.copy()

    def _update(self, since: int) -> None:
        context = max(since - LOOK_BACK_ROWS, 0)
        declared = self.times_s.searchsorted(self._declared.array)
        found = declared if self.is_mean else find_holes(self.times_s[context:]) + context
        holes = np.union1d(found, declared) if len(declared) else found
        if len(holes) or len(self.holes):
            kept = int(self.holes.searchsorted(since, "right"))
            self._holes.write(kept, holes[(holes > since) & (holes < len(self))])

    @property
    def stretches(self) -> Ints:
        """The first and the last row of each stretch between holes, one pair to a row."""
        bounds = np.concatenate([[0], self.holes, [len(self)]])
        return np.array([bounds[:-1], bounds[1:] - 1]).T

    def nearest(self, times_s: Floats) -> Floats:
        """The reading nearest to each time; NaN well outside the readings or inside a hole."""
        own, usual_s = self.times_s, self.usual_interval_s
        found = np.full(len(times_s), np.nan)
        # Of a log in many parts, each is near few of the times.
        (near,) = ((own[0] - times_s <= usual_s) & (times_s - own[-1] <= usual_s)).nonzero()
        times_s = times_s[near]
        after = own.searchsorted(times_s)
        right, left = np.minimum(after, len(own) - 1), np.maximum(after - 1, 0)
        rows = np.where(times_s - own[left] < own[right] - times_s, left, right)
        found[near] = self.track.values[rows]
        if len(self.holes):
            found[near[np.isin(after, self.holes) & (abs(own[rows] - times_s) > usual_s)]] = np.nan
        return found


class PowerReadings(Readings):
    """Power readings, with the energy up to each one, so that a range's energy needs no sum."""

    def __init__(self, column_folder: ColumnFolder) -> None:
        super().__init__(column_folder)
        self._energy = Column(column_folder)

    def _update(self, since: int) -> None:
        super()._update(since)
        power_w = self.track.values[since:]
        steps_j = np.empty(len(power_w))
        steps_j[0] = self._energy.array[since] if since else 0.0
        np.add(power_w[1:], power_w[:-1], out=steps_j[1:])
        steps_j[1:] *= np.diff(self.times_s[since:])
        steps_j[1:] *= 0.5
        steps_j[self.holes[self.holes > since] - since] = 0.0
        self._energy.write(since, np.cumsum(steps_j, out=steps_j))

    def energy_j(self, times_s: Floats) -> Floats:
        """The energy from the first reading up to each of these times."""
        own, power_w, energy_j = self.times_s, self.track.values, self._energy.array
        if len(times_s) > MANY_TIMES and own[0] <= times_s.min() and times_s.max() <= own[-1]:
            lo, hi = np.searchsorted(own, [times_s.min(), times_s.max()], "right")
            whole = not np.diff(np.searchsorted(self.holes, [lo, hi + 1]))[0]
            if whole and hi - lo < 8 * len(times_s):
                return self._dense_energy_j(times_s, slice(lo - 1, hi + 1))
        total_j: Floats = (times_s >= own[-1]) * energy_j[-1]
        # Of a log in many parts, each covers few of the times.
        (inside,) = ((times_s > own[0]) & (times_s < own[-1])).nonzero()
        if not len(inside):
            return total_j
        right = own.searchsorted(times_s[inside], "right")
        before_j, left_s, left_w = energy_j[right - 1], own[right - 1], power_w[right - 1]
        into_s, slope = times_s[inside] - left_s, (power_w[right] - left_w) / (own[right] - left_s)
        is_read = energy_j[right] != before_j  # a step that added no energy is a hole
        total_j[inside] = before_j + into_s * (left_w + slope * into_s / 2) * is_read
        return total_j

    def _dense_energy_j(self, times_s: Floats, rows: slice) -> Floats:
        """`energy_j` in a third of its time, for times among these rows, which have no hole.

        Between two readings, E(t) - t P(t) / 2 is a straight line, as P(t) is. One complex
        interpolation serves both, and unlike a bisection it looks first where it last was.
        """
        own = self.times_s[rows]
        ends = np.empty(len(own), np.complex128)
        ends.imag = half_w = self.track.values[rows] / 2
        ends.real = self._energy.array[rows] - (own - own[0]) * half_w
        lines = np.interp(times_s, own, ends)
        total_j: Floats = lines.real + (times_s - own[0]) * lines.imag
        return total_j


class EnergyCounter(Readings):
    """Readings of a GPU's own energy counter. Each reset of the counter is a hole."""

    def _update(self, since: int) -> None:
        resets = np.flatnonzero(np.diff(self.track.values[since:]) < 0) + since + 1
        self._holes.write(int(np.searchsorted(self.holes, since, "right")), resets)


# The quantities that need more than plain `Readings`.
READINGS_OF: dict[str, type[Readings]] = {
    "power_w": PowerReadings,
    "instant_power_w": PowerReadings,
    "energy_counter_j": EnergyCounter,
}
