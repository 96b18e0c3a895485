"""Several GPUs' readings added up, as one curve that grows with them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wattline.analysis.gpus.devices import Gpu
from wattline.columns.column import ColumnFolder
from wattline.columns.curve import Curve, LinearScale
from wattline.columns.readings import Readings

MAX_SUMMED_READINGS = 4_000_000  # a longer run is only summed once the user asks for the sum
PIECE_ROWS = 2**19
# Before this many rows, new ones change neither the holes nor the usual interval of a GPU.
SETTLED_ROWS = 1024


class SummedReadings:
    """The sum of one quantity over some GPUs, such as their total power, as a curve to draw.

    It is kept between requests, so that a live run adds up only its new readings. The sum has a
    hole wherever one of the GPUs has no reading.
    """

    def __init__(self, column_folder: ColumnFolder) -> None:
        self._total = Readings(column_folder)
        self._inputs: object = None
        self._lengths: list[int] = []  # of each input, when it was last added

    @property
    def curve(self) -> Curve | None:
        """None if the GPUs were never read at the same time."""
        total = self._total
        return Curve(total.track, total.times_s, LinearScale(), breaks=total.holes) or None

    def update(self, gpus: Sequence[Gpu], quantity: str) -> None:
        """Bring the sum up to date. If rows were only appended, only its end is added up again."""
        logs = [log for gpu in gpus for log in gpu.parts if quantity in log.readings]
        stretches = [(*each, _most_often_read(each[2], quantity)) for each in _stretches(gpus)]
        plan = [(start, [gpu.id for gpu in held], pace.id) for start, _, held, pace in stretches]
        inputs = plan, [(log.readings[quantity].token, log.placement.scale) for log in logs]
        lengths, since = [len(log.readings[quantity]) for log in logs], -np.inf
        if inputs == self._inputs and all(map(int.__le__, self._lengths, lengths)):
            before = zip((log.curve(quantity) for log in logs), self._lengths, strict=True)
            grown = [(curve, rows - SETTLED_ROWS) for curve, rows in before if rows < len(curve)]
            unsettled = (curve.point(row).at if row > 0 else -np.inf for curve, row in grown)
            since = min(unsettled, default=np.inf)
        self._total.drop_from(since)
        self._inputs, self._lengths = inputs, lengths
        for start, end, held, pace in stretches:
            self._extend(held, pace, quantity, start, end)

    def _extend(
        self, gpus: Sequence[Gpu], pace: Gpu, quantity: str, start: float, end: float
    ) -> None:
        """Add the rows of one stretch: each new reading of `pace`, plus the others' nearest."""
        total = self._total
        done = max(total.times_s[-1] if len(total) else -np.inf, start - 1e-6)
        everyone_until = min(max(curve.span[1] for curve in gpu.curves(quantity)) for gpu in gpus)
        for curve in sorted(pace.curves(quantity), key=lambda curve: curve.span):
            bounds = curve.scale.back(np.array([done, min(everyone_until, end + 1e-6)]))
            first, last = np.searchsorted(curve.keys, bounds, "right")
            for at in range(first, last, PIECE_ROWS):
                # With the row before, to see whether this piece starts after a hole.
                rows = slice(max(at - 1, 0), min(at + PIECE_ROWS, last))
                times = curve.at(rows)
                others = (gpu.nearest(quantity, times) for gpu in gpus if gpu is not pace)
                values = sum(others, curve.values[rows])
                new = np.isfinite(values) & (times > done)
                new[: at - rows.start] = False
                after_unread = times[1:][new[1:] & np.isnan(values[:-1])]
                resumed = np.concatenate([after_unread, curve.at(np.append(0, curve.breaks))])
                if len(total) and total.times_s[-1] < start - 1e-6:
                    resumed = np.append(resumed, times[new][:1])
                total.add(times[new], values[new], resumed)


def _stretches(gpus: Sequence[Gpu]) -> list[tuple[float, float, list[Gpu]]]:
    """Return each stretch of time in which the job held one set of GPUs, with those GPUs."""
    edges = sorted({edge for gpu in gpus for absence in gpu.absences for edge in absence})
    stretches = []
    for start, end in pairwise([-np.inf, *edges, np.inf]):
        if held := [gpu for gpu in gpus if not any(a <= start < b for a, b in gpu.absences)]:
            stretches.append((start, end, held))
    if len(stretches) > 1 and stretches[0][1] == stretches[1][0]:
        # The reading at the job's very start belongs to the job's GPUs alone.
        stretches[0] = -np.inf, stretches[0][1] - 3e-6, stretches[0][2]
    return stretches


def _most_often_read(gpus: Sequence[Gpu], quantity: str) -> Gpu:
    def interval_s(gpu: Gpu) -> float:
        usual = [p.readings[quantity].usual_interval_s for p in gpu.parts if quantity in p.readings]
        return float(f"{min(usual):.1g}")

    return min(gpus, key=interval_s)
