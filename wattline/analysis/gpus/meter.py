"""The energy of a set of GPUs between any two times."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from wattline.analysis.gpus.devices import Gpu
from wattline.columns.arrays import Floats, rise_between, seconds_within

MIN_COVERAGE = 0.9  # an energy counts as whole if power was read for this share of its time

# Two totals of energy are of the same GPUs if they differ by no more than their stamps explain.
ROUNDING_S = 0.5  # of each stamp
MAX_DIFFERENCE = 0.03


class EnergyMeter:
    """Gives the summed energy of some GPUs, as an electricity meter does.

    `energy_j` is a running total, so the energy of any range is the difference of two values, and
    costs the same however many readings lie between. All times are on the run's timeline.

    The total stands still for a GPU while the job does not hold it, unless `whole_log` is set. A
    meter is false if none of its GPUs has timed power readings.
    """

    def __init__(self, gpus: Sequence[Gpu], whole_log: bool = False) -> None:
        self._absences = {gpu: [] if whole_log else gpu.absences for gpu in gpus if gpu.power_logs}
        # Each log, with the start and end of each stretch in which it does not count.
        self._logs = [
            (log, power, np.maximum.accumulate([-np.inf, log.repeated_until, *chain(*absences)]))
            for gpu, absences in self._absences.items()
            for log, power in gpu.power_logs.items()
        ]

    def __bool__(self) -> bool:
        return bool(self._logs)

    @property
    def interval_s(self) -> float:
        """The usual time between the readings of the GPU that is read least often."""
        return max((power.usual_interval_s for _, power, _ in self._logs), default=0.0)

    def energy_j(self, times_s: Floats) -> Floats:
        """The energy up to each time."""
        total_j = np.zeros(len(times_s))
        for log, power, skipped_s in self._logs:
            back, counted_s = log.placement.scale.back, times_s
            if skipped_s[-1] > -np.inf:
                passed = np.searchsorted(skipped_s, times_s, "right")
                counted_s = np.where(passed % 2, skipped_s[passed - 1], times_s)
                skipped_j = np.diff(power.energy_j(back(skipped_s)))[::2].cumsum()
                total_j -= np.append(0, skipped_j)[passed // 2]
            total_j += power.energy_j(back(counted_s))
        return total_j

    def covered_s(self, times_s: Floats) -> Floats:
        """The time in which any of the GPUs was read, up to each time."""
        return seconds_within(self._any_read, times_s)

    @cached_property
    def _read_spans(self) -> list[Floats]:
        """For each log, the stretches in which it counts and has readings."""
        found = []
        for log, _, skipped_s in self._logs:
            counted = zip(skipped_s[1::2], [*skipped_s[2::2], np.inf], strict=True)
            found.append(np.concatenate([log.read_spans.clip(*span) for span in counted]))
        return found

    @cached_property
    def _any_read(self) -> Floats:
        """The start and end of each stretch in which any of the GPUs was read, in one row."""
        starts_s, ends_s = np.sort(np.concatenate([np.empty((0, 2)), *self._read_spans]), axis=0).T
        apart = np.flatnonzero(starts_s[1:] > ends_s[:-1])
        edges_s = [starts_s[:1], starts_s[apart + 1], ends_s[apart], ends_s[-1:]]
        return np.sort(np.concatenate(edges_s))

    def unread_s(self, edges_s: Floats) -> Floats:
        """Return the seconds without readings between each two edges, as a mean over the GPUs.

        Time in which the job did not hold a GPU does not count as unread.
        """
        known: list[ArrayLike] = [*self._read_spans, *self._absences.values()]
        known_s = sum((seconds_within(spans, edges_s) for spans in known), np.zeros(len(edges_s)))
        return np.diff(edges_s) - np.diff(known_s) / max(len(self._absences), 1)

    def between(self, start_s: float, end_s: float) -> tuple[float | None, float | None]:
        """Return a range's energy and mean power, or None for both if nothing was read in it."""
        if (covered_s := rise_between(self.covered_s, [start_s, end_s]).item()) <= 0:
            return None, None
        energy_j = rise_between(self.energy_j, [start_s, end_s]).item()
        return energy_j, energy_j / covered_s


def counter_check(gpus: Sequence[Gpu]) -> tuple[float, float] | None:
    """Return the energy by the GPUs' own counters, and by their power over the same time.

    It is None if no GPU has both. The two should agree, so a difference casts doubt on the
    readings.
    """
    counter_j = integral_j = 0.0
    for log, power in (pair for gpu in gpus for pair in gpu.power_logs.items()):
        if counter := log.readings.get("energy_counter_j"):
            from_s = log.placement.scale.back(np.array([log.repeated_until]))
            rows = counter.stretches.clip(counter.times_s.searchsorted(from_s), len(counter) - 1).T
            counter_j += np.diff(counter.track.values[rows], axis=0).sum().item()
            integral_j += rise_between(power.energy_j, counter.times_s[rows]).sum().item()
    return (counter_j, integral_j) if integral_j else None


def mark_repeated_totals(gpus: Sequence[Gpu]) -> None:
    """Set `repeats` on each total that agrees with a longer one, or with an earlier file's.

    Each rank may run its own CodeCarbon, whose log names neither the host nor the GPUs. But two
    that read the same sensors agree far more closely than two machines do.
    """
    totals = [gpu for gpu in gpus if gpu.totals_only and not gpu.repeats]
    counted: list[Gpu] = []
    for gpu in sorted(totals, key=lambda gpu: round(gpu.span[0] - gpu.span[1])):
        # A file's runs that overlap are "total", "total 2" and so on.
        rivals = (it for it in counted if it.index.split()[0] == gpu.index.split()[0])
        gpu.repeats = next((rival for rival in rivals if agrees(gpu, rival)), None)
        counted += [] if gpu.repeats else [gpu]


def agrees(gpu: Gpu, other: Gpu) -> bool:
    """Whether their energies differ by no more than their different starts and ends explain."""
    spans = np.concatenate([log.read_spans for log in gpu.power_logs]).T
    own_j, other_j = (rise_between(EnergyMeter([it]).energy_j, spans).sum() for it in (gpu, other))
    logged_s = np.concatenate([curve.at(slice(None)) for curve in other.curves("power_w")])
    apart_s = sum(np.abs(logged_s - edge_s).min() + ROUNDING_S for edge_s in spans.flat)
    share = min(apart_s / (spans[1] - spans[0]).sum(), MAX_DIFFERENCE)
    return bool(abs(own_j - other_j) <= share * own_j)
