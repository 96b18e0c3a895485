"""Files that share a clock, and the time and energy of their phases."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.metrics.evaluations import NO_MARKS, EvalMarks, find_marks
from wattline.analysis.metrics.metric import Metric
from wattline.analysis.phases.totals import Phase, PhaseTotals
from wattline.columns.column import ColumnFolder
from wattline.columns.curve import Span


@dataclass(eq=False)
class TiedSources:
    """Files whose times are linked, by a clock, by step markers or by the user.

    Only within such a group can one file's phases be applied to another's power readings. Most runs
    have a single group. A log that nothing links to the rest forms one of its own.
    """

    placements: list[Placement]
    phases: list[Phase]
    gpus: list[Gpu]
    span: Span  # the job's
    extent: Span  # all that these files cover
    phase_totals: PhaseTotals = field(init=False)
    metrics: list[Metric] = field(init=False)

    @cached_property
    def meter(self) -> EnergyMeter:
        return EnergyMeter(self.gpus)

    @property
    def shaded(self) -> bool:
        """Whether it has train or eval phases, which the chart shades."""
        return any(phase.kind != "other" for phase in self.phases)

    @property
    def inferred(self) -> bool:
        """Whether some phases were inferred from log lines, and not marked."""
        return any(phase.inferred for phase in self.phases)

    @property
    def estimated(self) -> bool:
        """Whether some bands come from the durations that a log states."""
        return any(phase.estimated for phase in self.phases)

    @property
    def estimated_clock(self) -> bool:
        return any(placement.parsed.estimated_clock for placement in self.placements)

    @cached_property
    def eval_marks(self) -> EvalMarks:
        """The evaluations of unknown length. Empty if eval is marked, as that gives each length."""
        if any(phase.kind == "eval" and not phase.inferred for phase in self.phases):
            return NO_MARKS
        return find_marks(self.metrics, self.phase_totals.blocks["eval"])

    def update(self, phase_totals: PhaseTotals) -> PhaseTotals:
        """Bring totals that were kept up to date with these files, and return them."""
        ends = [span[1] for it in self.placements if it.source.growing and (span := it.span)]
        phase_totals.update(self.phases, self.meter, min(ends, default=self.extent[1]))
        return phase_totals


TotalsSource = Callable[[int, TiedSources], PhaseTotals]


def fresh_totals(_number: int, group: TiedSources) -> PhaseTotals:
    return group.update(PhaseTotals(ColumnFolder()))


@dataclass(frozen=True)
class TimeAndEnergy:
    """The time and energy of a part of a run. An unknown figure is None."""

    count: int  # of blocks, or of intervals
    seconds: float | None
    energy_j: float | None
    power_w: float | None


def time_and_energy(
    timed: bool, count: int, totals: np.typing.ArrayLike, metered: bool = False
) -> TimeAndEnergy:
    """Build the figures from three totals: seconds, joules and seconds with readings.

    `timed` says that the run has a clock, and `metered` that it has power readings somewhere.
    """
    seconds, energy_j, covered_s = np.asarray(totals).tolist()
    if not timed:
        return TimeAndEnergy(count, None, None, None)
    if covered_s > 0:
        return TimeAndEnergy(count, seconds, energy_j, energy_j / covered_s)
    # No time takes no energy; time without readings takes an unknown amount.
    return TimeAndEnergy(count, seconds, energy_j if metered and not seconds else None, None)
