"""Puts a run's files on one timeline. Pages, reports and findings get their figures from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np

from wattline.analysis.alignment import Placement, align
from wattline.analysis.attempts import find_trainings, logged_spans
from wattline.analysis.clocks import Offset
from wattline.analysis.corrections import corrected
from wattline.analysis.error_times import ErrorSpan, error_span
from wattline.analysis.estimated_time import with_estimates
from wattline.analysis.evaluations import NO_MARKS, EvalMarks, find_marks
from wattline.analysis.gpus import EnergyMeter, Gpu, default_gpus, find_gpus, seconds_within
from wattline.analysis.job import Job, Span, find_job
from wattline.analysis.kinds import KINDS, SHADED, Kind, direction, prominence, spelled
from wattline.analysis.moments import Moment
from wattline.analysis.phases import Phase, PhaseTotals, find_phases, measure
from wattline.analysis.resume import join_chains, join_series
from wattline.analysis.source import Source
from wattline.columns.column import ColumnFolder
from wattline.columns.curve import Curve, PiecewiseScale, Point, place
from wattline.columns.series import Key, Series, SeriesId
from wattline.data_loaders.corrections import SeriesCorrection
from wattline.data_loaders.names import SeriesName, is_split_guessed
from wattline.data_loaders.tables import Fact


@dataclass(frozen=True)
class Adjustments:
    """The user's settings for how a run's files fit together."""

    offsets: Mapping[str, Offset] = field(default_factory=dict)
    one_run: bool = False  # the user confirmed that files with no common clock are one run
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    gpus: tuple[str, ...] | None = None  # the ids of the GPUs to count; None for the job's
    origin_s: float | None = None
    job_span: tuple[Moment | None, Moment | None] = (None, None)  # None: as the files suggest


@dataclass(frozen=True)
class TimeAndEnergy:
    """The time and energy of a part of a run. An unknown figure is None."""

    count: int  # of blocks, or of intervals
    seconds: float | None
    energy_j: float | None
    power_w: float | None


@dataclass(eq=False)
class TiedSources:
    """Files that share a clock or step markers, so one file's phases apply to the others."""

    placements: list[Placement]
    phases: list[Phase]
    gpus: list[Gpu]
    span: Span  # the job's
    extent: Span  # all that these files cover
    phase_totals: PhaseTotals = field(init=False)
    metrics: list["Metric"] = field(init=False)

    @cached_property
    def meter(self) -> EnergyMeter:
        return EnergyMeter(self.gpus)

    @property
    def shaded(self) -> bool:
        return any(phase.kind != "other" for phase in self.phases)

    @property
    def inferred(self) -> bool:
        return any(phase.inferred for phase in self.phases)

    @property
    def estimated(self) -> bool:
        """Whether some bands come from the durations that a log states."""
        return any(phase.estimated for phase in self.phases)

    @property
    def estimated_clock(self) -> bool:
        return any(placement.source.parsed.estimated_clock for placement in self.placements)

    @cached_property
    def eval_marks(self) -> EvalMarks:
        """The evaluations whose length is unknown. Eval markers leave none such."""
        if any(phase.kind == "eval" and not phase.inferred for phase in self.phases):
            return NO_MARKS
        return find_marks(self.metrics, self.phase_totals.blocks["eval"])

    def update(self, phase_totals: PhaseTotals) -> PhaseTotals:
        ends = [
            place(placement.scale, span[1])
            for placement in self.placements
            if placement.source.growing and (span := placement.source.parsed.span_s)
        ]
        phase_totals.update(self.phases, self.meter, min(ends, default=self.extent[1]))
        return phase_totals


@dataclass(frozen=True, eq=False)
class Metric:
    """One series, placed on the run's timeline."""

    id: SeriesId
    series: Series
    curve: Curve
    placement: Placement
    split_guessed: bool = False  # the file did not say whether this is train or eval
    within: Span = (-np.inf, np.inf)  # the job's span, where the curve goes beyond it
    correction: SeriesCorrection | None = None  # what the user changed; `id` includes it
    original_id: SeriesId | None = None
    chosen_direction: int | None = None

    @property
    def id_as_read(self) -> SeriesId:
        return self.original_id or self.id

    @property
    def direction(self) -> int:
        """1 if higher is better, -1 if lower is, else 0. Ask this, as the user can correct it."""
        return direction(self.id.name) if self.chosen_direction is None else self.chosen_direction

    @property
    def hidden(self) -> bool:
        return bool(self.correction and self.correction.hide)

    @property
    def main(self) -> bool:
        """Whether the user made it the run's main score."""
        return bool(self.correction and self.correction.main)

    @property
    def label(self) -> str:
        """Its split and name for a sentence, such as `eval AUC`, with a guess marked."""
        return f"{self.id.split} {spelled(self.id.name)}" + " (split guessed)" * self.split_guessed

    @property
    def row(self) -> str:
        """Metrics with the same row name are drawn together."""
        return self.id.name.lower()

    @property
    def job_rows(self) -> range:
        """The rows that lie within the job's span."""
        curve = self.curve
        if len(curve.backs) or np.isinf(self.within).all():
            return range(len(curve))
        return range(*curve.keys.searchsorted(curve.scale.back(np.array(self.within))))

    def best(self) -> Point | None:
        extremes, better = self.curve.extremes(*self.within), self.direction
        return extremes[better > 0] if extremes and better else None


@dataclass(frozen=True)
class Event:
    fact: Fact
    source: str
    at: float | None
    group: TiedSources
    span: ErrorSpan | None = None  # where an error with no time stamp must lie


TotalsSource = Callable[[int, TiedSources], PhaseTotals]


def fresh_totals(_number: int, group: TiedSources) -> PhaseTotals:
    return group.update(PhaseTotals(ColumnFolder()))


class Timeline:
    """A run's aligned files. Positions count from 0, in seconds if any file has a clock.

    `span`, `gpus`, `meter` and the figures are the job's. `extent` and `log_gpus` are the logs'.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        adjustments: Adjustments | None = None,
        find_totals: TotalsSource = fresh_totals,
    ) -> None:
        self.adjustments = adjustments = adjustments or Adjustments()
        self.alignment = align(sources, adjustments.offsets, adjustments.origin_s)
        self.sources = with_estimates(sources, self.alignment)
        if self.sources != list(sources):
            self.alignment = align(self.sources, adjustments.offsets, adjustments.origin_s)
        self.alignment, chains = join_chains(self.alignment)
        placements = self.alignment.placements
        self.all_gpus = find_gpus(placements)
        chosen = [gpu for gpu in self.all_gpus if gpu.id in (adjustments.gpus or ())]
        self.gpus = self.log_gpus = chosen or default_gpus(self.all_gpus)
        self.trainings = find_trainings(placements, chains)  # for each log or chain of logs
        joined = {p: series for chain in chains for p, series in join_series(chain).items()}
        self.metrics = [
            m for p in placements for m in _metrics(p, joined.get(p, p.source.parsed.series))
        ]
        self.chains, self.metrics = chains, corrected(self.metrics, chains)
        loose = [p for p in placements if p.loose and not adjustments.one_run]
        tied = [p for p in placements if p not in loose]
        chain_of = {placement: chain for chain in chains for placement in chain}
        apart = [chain for p in loose if (chain := chain_of.get(p, [p]))[0] is p]
        self.groups = [self._group(members) for members in [tied, *apart] if members]
        self.job = self._find_job(bool(chosen)) if self.timed else None
        if self.job:
            self._narrow_to(self.job)
        self.all_metrics = self.metrics
        self.metrics = [metric for metric in self.all_metrics if not metric.hidden]
        self.meter = EnergyMeter(self.gpus)
        for number, group in enumerate(self.groups):
            group.metrics = [it for it in self.metrics if it.placement in group.placements]
            # As a log grows, its estimated bands can move, so their totals are not kept.
            totals_of = fresh_totals if group.estimated else find_totals
            group.phase_totals = (
                totals_of(number, group) if group.phases else PhaseTotals(ColumnFolder())
            )

    def _group(self, placements: list[Placement]) -> TiedSources:
        spans = [m.curve.span for m in self.metrics if m.placement in placements]
        for placement in placements:
            if span := placement.source.parsed.span_s:
                spans.append((place(placement.scale, span[0]), place(placement.scale, span[1])))
        gpus = [gpu for gpu in self.gpus if gpu.parts[0].placement in placements]
        phases = find_phases(placements, self.adjustments.kinds)
        extent = float(np.min(spans)), float(np.max(spans))
        return TiedSources(placements, phases, gpus, extent, extent)

    def _find_job(self, gpus_chosen: bool) -> Job | None:
        group = self.groups[0]
        aligned = [placement for placement in group.placements if not placement.loose]
        if any(gpu.parts[0].placement not in aligned for gpu in self.gpus):
            aligned = []  # a log cannot say when a GPU worked for it unless they share a clock
        trainings = [training for each in self.trainings for training in each]
        logged = logged_spans(aligned, trainings, group.extent[1] - group.extent[0])
        start, end = (
            edge.on(self.alignment) if edge else None for edge in self.adjustments.job_span
        )
        return find_job(aligned, logged, self.gpus, group.extent, (start, end), gpus_chosen)

    def _narrow_to(self, job: Job) -> None:
        group, held = self.groups[0], set(job.gpus)
        self.gpus = [gpu for gpu in self.gpus if gpu in held]
        group.gpus = [gpu for gpu in group.gpus if gpu in held]
        group.span = job.start_s, job.end_s
        for gpu in group.gpus:
            gpu.absences = job.absences(gpu)
        if self.span_chosen:
            within = job.start_s - 1e-6, job.end_s + 1e-6
            self.metrics = [
                replace(metric, within=within) if metric.placement in group.placements else metric
                for metric in self.metrics
            ]

    @property
    def timed(self) -> bool:
        return self.alignment.unit == "seconds"

    @property
    def estimated_clock(self) -> bool:
        return any(group.estimated_clock for group in self.groups)

    @property
    def evaluations(self) -> int:
        """How many evaluations the chart shows, as bands or as marks."""
        return sum(
            len(it.phase_totals.blocks["eval"]) + len(it.eval_marks.at) for it in self.groups
        )

    @property
    def simulated(self) -> bool:
        return any(source.parsed.info.simulated for source in self.sources)

    @property
    def span(self) -> Span:
        """The job's start and end, or else `extent`."""
        cut = self.groups and self.groups[0].span != self.groups[0].extent
        return self.groups[0].span if cut else self.extent

    @property
    def span_chosen(self) -> bool:
        """Whether the user set the job's span, which may then leave out a part of the training."""
        return self.job is not None and self.adjustments.job_span != (None, None)

    @property
    def waits(self) -> list[Span]:
        """The long gaps between the job's attempts, which are not part of it."""
        return self.job.waits if self.job else []

    @property
    def narrowed(self) -> bool:
        """Whether the job has less time or fewer GPUs than the logs hold."""
        fewer = len(self.gpus) < sum(not gpu.repeats for gpu in self.all_gpus)
        return fewer or self.span != self.extent or bool(self.waits)

    @property
    def attempts(self) -> int:
        """How many times the job was started."""
        counts = [len(training.attempts) for each in self.trainings for training in each]
        return max([1, self.job.commands if self.job else 0, *counts])

    @property
    def extent(self) -> Span:
        """The first and the last position that any file covers."""
        spans = [group.extent for group in self.groups] or [(0.0, 0.0)]
        return min(start for start, _ in spans), max(end for _, end in spans)

    @property
    def duration_s(self) -> float | None:
        """The job's time, without its waits; None if no file has a clock."""
        return self.seconds(*self.groups[0].span) if self.timed else None

    def seconds(self, start: float, end: float) -> float:
        """The time in a range, without the waits between attempts."""
        waited_s = seconds_within(np.ravel(self.waits), np.array([start, end]))
        return float(end - start - np.diff(waited_s)[0])

    def _range(self, start: float, end: float) -> Span:
        """Replaces an open end of a range by the job's."""
        first, last = self.span
        return first if start == -np.inf else start, last if end == np.inf else end

    @property
    def phased(self) -> TiedSources | None:
        """The first group of files that has train or eval phases."""
        return next((group for group in self.groups if group.shaded), None)

    def group_of(self, placement: Placement) -> TiedSources:
        return next(group for group in self.groups if placement in group.placements)

    def joined(self, metric: Metric) -> bool:
        """Whether this metric is aligned with all the GPUs, so that energy can be related to it."""
        group = self.group_of(metric.placement)
        return bool(group.meter) and len(group.gpus) == len(self.gpus)

    @cached_property
    def headline(self) -> Metric | None:
        """The run's main measure of quality: eval before train, and AUC before loss."""
        rated = [metric for metric in self.metrics if metric.direction]
        rated.sort(key=lambda m: (m.id.split != "eval", prominence(m.id.name), m.id.per != "epoch"))
        rated.sort(key=lambda m: not m.main)
        return next((metric for metric in rated if metric.best()), None)

    @cached_property
    def file_metrics(self) -> list[Metric]:
        """Each file's own series, hidden ones included, before resumed files are joined."""
        placements = self.alignment.placements
        metrics = [m for p in placements for m in _metrics(p, p.source.parsed.series)]
        return corrected(metrics, self.chains)

    @cached_property
    def events(self) -> list[Event]:
        events = []
        for placement in self.alignment.placements:
            group = self.group_of(placement)
            for fact in placement.source.parsed.events:
                span = error_span(fact, placement, group.gpus, group.extent[1])
                at = span.likeliest_s if span else _locate(fact, placement)
                events.append(Event(fact, placement.source.name, at, group, span))
        return events

    def clock_at(self, elapsed_s: float) -> datetime | None:
        """The time on the first file's wall clock, whatever the server's or viewer's zone."""
        if not self.timed:
            return None
        anchor = self.alignment.placements[0]
        info = anchor.source.parsed.info
        if info.clock == "relative":
            return None
        own_s = float(anchor.scale.back(np.array([elapsed_s]))[0]) + (info.utc_offset_s or 0)
        return datetime.fromtimestamp(0, UTC) + timedelta(seconds=own_s)

    def peak(
        self, quantity: str, start: float = -np.inf, end: float = np.inf
    ) -> tuple[Gpu, Point] | None:
        """The highest single reading in a range, and the GPU that it is from."""
        if self.span != self.extent:
            start, end = self._range(start, end)
        peaks = [(gpu, point) for gpu in self.gpus if (point := gpu.peak(quantity, start, end))]
        return max(peaks, key=lambda peak: peak[1].value, default=None)

    def by_kind(self, start: float = -np.inf, end: float = np.inf) -> dict[Kind, TimeAndEnergy]:
        """The time and energy of train, eval and other in a range. They add up to its total."""
        group = self.phased or (self.groups[0] if self.groups else None)
        unknown = {kind: TimeAndEnergy(0, None, None, None) for kind in KINDS}
        if group is None:
            return unknown
        start, end = self._range(start, end)
        edges = np.clip([start, end], *group.extent)
        # Energy of GPUs that are not aligned with the phases is "other", unless no GPU is aligned.
        meter = self.meter if group.meter or not group.shaded else group.meter
        whole = np.clip([start, end], *self.extent)
        rest = np.diff([edges, meter.energy_j(whole), meter.covered_s(whole)])[:, 0]
        if group is self.groups[0]:
            rest[0] = self.seconds(*edges)
        if not group.shaded:
            return unknown | {"other": self._usage(int(rest[0] > 0), rest)}
        usage: dict[Kind, TimeAndEnergy] = {}
        for kind in SHADED:
            blocks = group.phase_totals.blocks[kind]
            totals, rows = np.diff(blocks.totals(group.meter, edges))[:, 0], blocks.rows(*edges)
            usage[kind] = self._usage(rows.stop - rows.start, totals, bool(meter))
            rest -= totals
        if not len(group.phase_totals.blocks["eval"]) and len(group.eval_marks.at):
            usage["eval"] = unknown["eval"]
        # Sums of many blocks differ from the whole in their last bits.
        rest[np.abs(rest) < 1e-5] = 0
        return usage | {"other": self._usage(0, np.maximum(rest, 0), bool(meter))}

    def by_name(self) -> list[tuple[Phase, TimeAndEnergy]]:
        """The time and energy of each phase name. Nested phases overlap, so these do not add up."""
        return [
            (phase, usage)
            for group in self.groups
            for phase in group.phases
            if (usage := self._phase_usage(group, phase)).count
        ]

    def _phase_usage(self, group: TiedSources, phase: Phase) -> TimeAndEnergy:
        if self.span_chosen and group is self.groups[0]:
            starts, ends, _ = phase.spans(phase.rows(*group.span))
            inside = (starts < group.span[1]) & (ends > group.span[0])
            each = measure(group.meter, *np.clip([starts[inside], ends[inside]], *group.span))
            return self._usage(int(inside.sum()), each.sum(axis=1), bool(group.meter))
        tally = group.phase_totals.tallies[phase.source, phase.name]
        return self._usage(tally.count, tally.totals, bool(group.meter))

    def _usage(
        self, count: int, totals: np.typing.ArrayLike, metered: bool = False
    ) -> TimeAndEnergy:
        seconds, energy_j, covered_s = np.asarray(totals).tolist()
        if not self.timed:
            return TimeAndEnergy(count, None, None, None)
        if covered_s > 0:
            return TimeAndEnergy(count, seconds, energy_j, energy_j / covered_s)
        # No time takes no energy; time without readings takes an unknown amount.
        return TimeAndEnergy(count, seconds, energy_j if metered and not seconds else None, None)


def _metrics(placement: Placement, by_id: Mapping[SeriesId, Series]) -> list[Metric]:
    metrics, parsed = [], placement.source.parsed
    lengths = {SeriesName._make(it[:3]): len(series) for it, series in parsed.series.items()}
    for identity, series in by_id.items():
        key, scale = placement.key or series.step_key, placement.scale
        if placement.key and not series.has(key):
            key, scale = "line", _by_line(placement)
        restarts = series.backs(series.step_key)
        curve = Curve(series.track, series.keys(key), scale, series.backs(key), restarts)
        guessed = is_split_guessed(
            SeriesName._make(identity[:3]), parsed.info.unstated_splits, lengths
        )
        metrics.append(Metric(identity, series, curve, placement, guessed))
    return metrics


def _by_line(placement: Placement) -> PiecewiseScale:
    """Maps a file's line numbers to the timeline, between the lines that have a time or step."""
    everything = list(placement.source.parsed.series.values())
    for series in sorted(everything, key=len, reverse=True):
        key: Key = placement.key or series.step_key
        if series.has(key) or key == "point":
            rows = np.unique(np.linspace(0, len(series) - 1, 4096).astype(np.int64))
            placed = np.maximum.accumulate(placement.scale.forward(series.keys(key)[rows]))
            return PiecewiseScale(series.keys("line")[rows], placed)
    lines = [series.bounds("line") for series in everything] or [(0.0, 1.0)]
    span = np.array(placement.source.parsed.span_s or (0.0, 1.0))
    return PiecewiseScale(np.array([np.min(lines), np.max(lines)]), placement.scale.forward(span))


def _locate(fact: Fact, placement: Placement) -> float | None:
    own = {"time_s": fact.time_s, "step": fact.step, "line": fact.line}.get(placement.key or "step")
    if own is not None and np.isfinite(own):
        return place(placement.scale, own)
    return place(_by_line(placement), fact.line) if placement.source.parsed.series else None
