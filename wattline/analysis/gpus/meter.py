"""The energy of a set of GPUs between any two times."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from wattline.analysis.gpus.devices import Gpu, GpuLog
from wattline.columns.column import Floats
from wattline.columns.readings import MANY_TIMES, EnergyCounter, PowerReadings

MIN_COVERAGE = 0.9  # an energy counts as whole if power was read for this share of its time


class EnergyMeter:
    """Gives the summed energy of some GPUs, as an electricity meter does.

    `energy_j` is a running total, so the energy of any range is the difference of two values, and
    costs the same however many readings lie between. All times are on the run's timeline.

    The total stands still for a GPU while the job does not hold it, unless `whole_log` is set. A
    meter is false if none of its GPUs has timed power readings.
    """

    def __init__(self, gpus: Sequence[Gpu], whole_log: bool = False) -> None:
        self._gpus: list[tuple[list[tuple[PowerReadings, GpuLog]], Floats]] = []
        for gpu in gpus:
            if parts := [(part.power, part) for part in gpu.parts if part.power]:
                self._gpus.append((parts, np.ravel([] if whole_log else gpu.absences)))

    def __bool__(self) -> bool:
        return bool(self._gpus)

    @property
    def interval_s(self) -> float:
        """The usual time between the readings of the GPU that is read least often."""
        powers = [power for parts, _ in self._gpus for power, _ in parts]
        return max((power.usual_interval_s for power in powers), default=0.0)

    def energy_j(self, times_s: Floats) -> Floats:
        """The energy up to each time."""
        return self._total(PowerReadings.energy_j, times_s)

    def _total(self, running: Callable[[PowerReadings, Floats], Floats], times_s: Floats) -> Floats:
        """Add up a running total of each GPU, holding it still while the GPU is not the job's."""
        total = np.zeros(len(times_s))
        for parts, absences_s in self._gpus:
            for power, part in parts:
                of_log = partial(running, power)
                if len(parts) > 1 and len(times_s) > MANY_TIMES:
                    of_log = partial(_only_within, power.times_s, of_log)
                up_to = partial(part.running_total, of_log)
                if not len(absences_s):
                    total += up_to(times_s)
                    continue
                passed = np.searchsorted(absences_s, times_s, "right")
                held_s = np.where(passed % 2, absences_s[passed - 1], times_s)
                left_out = np.diff(up_to(absences_s))[::2].cumsum()
                total += up_to(held_s) - np.append(0, left_out)[passed // 2]
        return total

    def covered_s(self, times_s: Floats) -> Floats:
        """The time in which any of the GPUs was read, up to each time."""
        return seconds_within(self._read_spans, times_s)

    @cached_property
    def _read_spans(self) -> Floats:
        """The start and end of each stretch in which any of the GPUs was read, in one row."""
        spans = [np.empty((0, 2))]
        for parts, absences_s in self._gpus:
            held_s = np.concatenate([[-np.inf], absences_s, [np.inf]]).reshape(-1, 2)
            for power, part in parts:
                scale = part.placement.scale
                rows = np.zeros((len(power.holes) + 1, 2), np.int64)
                rows[1:, 0], rows[:-1, 1], rows[-1, 1] = power.holes, power.holes - 1, -1
                spans += [scale.forward(power.times_s[rows]).clip(*held) for held in held_s]
        starts_s, ends_s = np.sort(np.concatenate(spans), axis=0).T
        apart = np.flatnonzero(starts_s[1:] > ends_s[:-1])
        edges_s = [starts_s[:1], starts_s[apart + 1], ends_s[apart], ends_s[-1:]]
        return np.sort(np.concatenate(edges_s))

    def unread_s(self, edges_s: Floats) -> Floats:
        """Return the seconds without readings between each two edges, as a mean over the GPUs.

        Time in which the job did not hold a GPU does not count as unread.
        """
        known_s = self._total(PowerReadings.covered_s, edges_s)
        for _, absences_s in self._gpus:
            known_s += seconds_within(absences_s, edges_s)
        return np.diff(edges_s) - np.diff(known_s) / max(len(self._gpus), 1)

    def between(self, start_s: float, end_s: float) -> tuple[float | None, float | None]:
        """Return a range's energy and mean power, or None for both if nothing was read in it."""
        ends = np.array([start_s, end_s])
        covered_s = float(np.diff(self.covered_s(ends))[0])
        if covered_s <= 0:
            return None, None
        energy_j = float(np.diff(self.energy_j(ends))[0])
        return energy_j, energy_j / covered_s


def _only_within(read_s: Floats, total: Callable[[Floats], Floats], times_s: Floats) -> Floats:
    """Return `total(times_s)`, computing it only for the times within the readings `read_s`.

    A running total is constant before and after its log. That saves work if a GPU has many logs.
    """
    past = times_s >= read_s[-1]
    rows = np.flatnonzero(~(past | (times_s <= read_s[0])))
    found = total(np.append(times_s[rows], read_s[-1]))
    totals: Floats = past * found[-1]
    totals[rows] = found[:-1]
    return totals


def seconds_within(edges_s: Floats, times_s: Floats) -> Floats:
    """Return how many seconds of some spans have passed by each time.

    `edges_s` is start, end, start, end and so on. With `[10, 20, 30, 40]`, the time 35 gives 15.
    """
    if not len(edges_s):
        return np.zeros(len(times_s))
    lengths_s = np.diff(edges_s, prepend=edges_s[0])
    lengths_s[::2] = 0
    inside_s: Floats = np.interp(times_s, edges_s, lengths_s.cumsum())
    return inside_s


def counter_check(gpus: Sequence[Gpu]) -> tuple[float, float] | None:
    """Return the energy by the GPUs' own counters, and by their power over the same time.

    It is None if no GPU has both. The two should agree, so a difference casts doubt on the
    readings.
    """
    counter_j = integral_j = 0.0
    for part in (part for gpu in gpus for part in gpu.parts):
        counter = part.readings.get("energy_counter_j")
        if isinstance(counter, EnergyCounter) and part.power:
            firsts, lasts = counter.stretches()
            values, times_s = counter.track.values, counter.times_s
            if part.repeated_until > -np.inf:
                own_s = part.placement.scale.back(np.array([part.repeated_until]))[0]
                firsts = np.clip(times_s.searchsorted(own_s), firsts, lasts)
            counter_j += float((values[lasts] - values[firsts]).sum())
            energy_j = part.power.energy_j
            integral_j += float((energy_j(times_s[lasts]) - energy_j(times_s[firsts])).sum())
    return (counter_j, integral_j) if integral_j else None
