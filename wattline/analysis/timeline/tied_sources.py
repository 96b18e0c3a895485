"""Files that share a clock: the time and energy of their phases, and their evaluations.

The chart shows an evaluation whose length is unknown as a line, and not as a band.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.kinds import KINDS, Kind
from wattline.analysis.metrics.metric import Metric
from wattline.analysis.phases.totals import BlocksOfKind, Phase, PhaseTotals, measure
from wattline.columns.arrays import Floats, Ints, Mask, Span, seconds_within
from wattline.columns.column import ColumnFolder

SAME_MOMENT_S = 1.0  # results that are logged this close together come from one evaluation
MAX_MERGED_POINTS = 100_000  # past this, the longest series alone says when evaluation ran


class EvalMarks(NamedTuple):
    """Where each evaluation logged its last result."""

    at: Floats  # on the run's timeline
    steps: Floats  # on the step axis

    def take(self, rows: Ints | Mask) -> "EvalMarks":
        return EvalMarks(self.at[rows], self.steps[rows])


def find_marks(metrics: Sequence[Metric], bands: BlocksOfKind) -> EvalMarks:
    """Return the evaluations that logged a result outside all the eval `bands`.

    An evaluation that several logs report is returned once. So is each step, which can make `steps`
    shorter than `at`.
    """
    logs: dict[object, list[Metric]] = {}
    for metric in metrics:
        if metric.id.split == "eval":
            logs.setdefault(metric.placement, []).append(metric)
    timed = any(metric.placement.parsed.timed for metric in metrics)
    found = [_evaluations(log, log[0].placement.parsed.timed) for log in logs.values()]
    marks = max(found, key=lambda each: len(each.at), default=EvalMarks(np.empty(0), np.empty(0)))
    for other in found:
        if other is not marks:
            new = other.take(~_near(other.at, marks.at, marks.at, SAME_MOMENT_S * timed))
            marks = _in_order(EvalMarks(*map(np.concatenate, zip(marks, new, strict=True))))
    # On an estimated clock, a result lies exactly at the end of its band.
    exact = all(metric.placement.parsed.estimated_clock for metric in metrics)
    marks = marks.take(
        ~_near(marks.at, bands.starts_s, bands.ends_s, 1e-5 if exact else SAME_MOMENT_S)
    )
    return EvalMarks(marks.at, np.unique(marks.steps))


def _near(times: Floats, starts: Floats, ends: Floats, margin: float) -> Mask:
    """Whether each time is within a margin of one of the spans, which are in order."""
    following = np.searchsorted(ends, times - margin)
    near: Mask = np.append(starts, np.inf)[following] <= times + margin
    return near


def _in_order(marks: EvalMarks) -> EvalMarks:
    return marks.take(np.argsort(marks.at, kind="stable"))


def _evaluations(log: Sequence[Metric], timed: bool) -> EvalMarks:
    """Group one log's eval results into evaluations. A new one has a new step, epoch or time."""
    longest = max(log, key=lambda each: len(each.series))
    counted = longest.series.step_key != "point"
    if not counted or len(longest.series) > MAX_MERGED_POINTS:
        log = [longest]
    # Series that were logged on the same lines say the same.
    distinct = {(len(it.series), *it.series.bounds("line"), it.id.per): it for it in log}
    alike = [it for it in distinct.values() if it.series.step_key == longest.series.step_key]
    columns = np.concatenate([_results(each) for each in alike], axis=1)
    _, at, steps, epochs, per_batch = columns[:, np.lexsort(columns[[1, 0]])]
    moved_on = (np.diff(steps) != 0) | (np.diff(epochs) != 0)
    later = (np.diff(at) > SAME_MOMENT_S) & timed & (per_batch[:-1] == 0)
    return _in_order(EvalMarks(at, steps).take(np.append(moved_on | later, True)))


def _results(each: Metric) -> Floats:
    """A column for each result, with its line, time, step, epoch and whether it is per batch."""
    series, per_batch = each.series, each.id.per == "step"
    steps = series.keys(series.step_key)
    epochs = series.keys("epoch") if series.has("epoch") else np.zeros(len(series))
    rows = np.arange(len(series))
    if per_batch:
        rows = rows[np.append((np.diff(steps) != 0) | (np.diff(epochs) != 0), True)]
    lines, at = series.keys("line")[rows], each.curve.at(rows)
    return np.array([lines, at, steps[rows], epochs[rows], np.full(len(rows), per_batch)])


@dataclass(frozen=True)
class TimeAndEnergy:
    """The time and energy of a part of a run. An unknown figure is None."""

    count: int = 0  # of blocks, or of intervals
    seconds: float | None = None
    energy_j: float | None = None
    power_w: float | None = None
    # Of an energy that was corrected for the sensor's lag: about 95%, without the sensor's gain.
    uncertainty_j: float = 0.0


class TiedSources:
    """Files whose times are linked, by a clock, by step markers or by the user.

    Only within such a group can one file's phases be applied to another's power readings. Most runs
    have a single group. A log that nothing links to the rest forms one of its own.
    """

    def __init__(
        self, files: list[Placement], phases: list[Phase], gpus: list[Gpu], timed: bool, span: Span
    ) -> None:
        self.placements, self.phases, self.gpus = files, phases, gpus
        self.timed = timed  # the run's positions are seconds
        self.shaded = any(phase.kind != "other" for phase in phases)  # it has train or eval phases
        self.inferred = any(phase.inferred for phase in phases)  # from log lines, and not marked
        self.estimated = any(phase.estimated for phase in phases)  # from stated durations
        self.estimated_clock = any(file.parsed.estimated_clock for file in files)
        self.extent = span  # all that these files cover
        # The timeline sets the rest, once it has found the job.
        self.span, self.span_chosen = span, False
        self.waits: list[Span] = []
        self.metrics: list[Metric] = []
        self.phase_totals = PhaseTotals(ColumnFolder())

    @cached_property
    def meter(self) -> EnergyMeter:
        return EnergyMeter(self.gpus)

    @cached_property
    def eval_marks(self) -> EvalMarks:
        """The evaluations of unknown length. Empty if eval is marked, as that gives each length."""
        marked = any(phase.kind == "eval" and not phase.inferred for phase in self.phases)
        return find_marks([] if marked else self.metrics, self.phase_totals.blocks["eval"])

    def update(self, phase_totals: PhaseTotals) -> PhaseTotals:
        """Bring totals that were kept up to date with these files, and return them."""
        ends = [span[1] for it in self.placements if it.source.growing and (span := it.span)]
        phase_totals.update(self.phases, self.meter, min(ends, default=self.extent[1]))
        return phase_totals

    def by_kind(self, span: Span, meter: EnergyMeter, metered: Span) -> dict[Kind, TimeAndEnergy]:
        """The figures of train, eval and other in a range.

        "Other" is what the rest leave of its time, and of what `meter` counts within `metered`.
        """
        edges, whole = np.clip(span, *self.extent), np.array(metered)
        held_s = edges - seconds_within(self.waits, edges)
        rest = np.diff([held_s, meter.energy_j(whole), meter.covered_s(whole)])[:, 0]
        usage = dict.fromkeys(KINDS, TimeAndEnergy())
        if not self.shaded:
            return usage | {"other": self._figures(int(rest[0] > 0), rest, False)}
        for kind, blocks in self.phase_totals.blocks.items():
            totals, rows = np.diff(blocks.totals(self.meter, edges))[:, 0], blocks.rows(*edges)
            if kind == "train" or len(blocks) or not len(self.eval_marks.at):
                usage[kind] = self._figures(rows.stop - rows.start, totals, bool(meter))
            rest -= totals
        rest[rest < 1e-5] = 0  # sums of many blocks differ from the whole in their last bits
        return usage | {"other": self._figures(0, rest, bool(meter))}

    def usage(self, phase: Phase, span: Span | None = None) -> TimeAndEnergy:
        """The figures of one phase name in a range, or else in the job."""
        if not (span or self.span_chosen):
            tally = self.phase_totals.tallies[phase.source, phase.name]
            return self._figures(tally.count, tally.totals, bool(self.meter))
        start, end = span or self.span
        spans = phase.spans(phase.rows(start, end))
        starts, ends, _ = spans.take((spans.starts < end) & (spans.ends > start))
        each = measure(self.meter, starts.clip(min=start), ends.clip(max=end))
        return self._figures(len(starts), each.sum(axis=1), bool(self.meter))

    def _figures(self, count: int, totals: Floats, metered: bool) -> TimeAndEnergy:
        """Build them from three totals: seconds, joules and seconds with readings.

        `metered` says that the run has power readings somewhere.
        """
        seconds, energy_j, covered_s = totals.tolist()
        if self.timed and covered_s > 0:
            return TimeAndEnergy(count, seconds, energy_j, energy_j / covered_s)
        # No time takes no energy; time without readings takes an unknown amount.
        known_j = energy_j if metered and not seconds else None
        return TimeAndEnergy(count, seconds, known_j) if self.timed else TimeAndEnergy(count)
