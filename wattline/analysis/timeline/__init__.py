"""Puts a run's files on one timeline. Pages, reports and findings get their figures from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import chain

import numpy as np

from wattline.analysis.clocks.alignment import Offset, Placement, align, bounding
from wattline.analysis.clocks.moments import Moment
from wattline.analysis.files.source import Source
from wattline.analysis.gpus.devices import Gpu, default_gpus, find_gpus
from wattline.analysis.gpus.host import Host, HostEnergy
from wattline.analysis.gpus.meter import MIN_COVERAGE, EnergyMeter, mark_repeated_totals
from wattline.analysis.job.attempts import ErrorSpan, error_span, find_trainings
from wattline.analysis.job.extent import Job, find_job
from wattline.analysis.job.status import RunStatus, find_status
from wattline.analysis.kinds import KINDS, Kind
from wattline.analysis.metrics.counts import Count, find_counts
from wattline.analysis.metrics.metric import Metric, best_first, locate_fact, place_metrics
from wattline.analysis.metrics.resume import join_chains, join_series, without_repeats
from wattline.analysis.phases.estimated_time import with_estimates
from wattline.analysis.phases.totals import Phase, PhaseTotals, find_phases
from wattline.analysis.timeline.tied_sources import TiedSources, TimeAndEnergy
from wattline.columns.arrays import Span, enclosing, seconds_within
from wattline.columns.curve import Point
from wattline.data_loaders.tables import Fact

__all__ = ["Adjustments", "Event", "Metric", "TiedSources", "TimeAndEnergy", "Timeline"]


@dataclass(frozen=True)
class Adjustments:
    """The user's settings for how a run's files fit together."""

    offsets: Mapping[str, Offset] = field(default_factory=dict)
    one_run: bool = False  # the user confirmed that files with no common clock are one run
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    gpus: tuple[str, ...] | None = None  # the ids of the GPUs to count; None for the job's
    origin_s: float | None = None
    job_span: tuple[Moment | None, Moment | None] = (None, None)  # None: as the files suggest
    shared: tuple[str, ...] = ()  # the GPU logs that serve other runs too
    name_settings: Mapping[str, object] = field(default_factory=dict)  # that its name states
    length: tuple[float, str] | None = None  # of the whole job, such as (50, "epoch")
    laid_out: bool = False  # a layout gave those, so they are no guess


@dataclass(frozen=True)
class Event:
    """Something that a log reports, such as an error or a checkpoint, placed on the timeline."""

    fact: Fact
    source: str
    at: float | None
    group: TiedSources
    span: ErrorSpan | None = None  # where an error with no time stamp must lie


class Timeline:
    """A run: its files placed on one time axis, with their GPUs, metrics, phases and job.

    It takes the parsed files and the user's adjustments, and reads nothing itself. Pages, reports
    and findings all get their figures from it, so they agree. For example,
    `Timeline(sources).by_kind()["eval"].energy_j` is the energy of evaluation, as read.

    Positions count from 0, in seconds if any file has a clock, and otherwise in steps or samples.
    `span`, `gpus`, `meter` and all figures are the job's. `extent` and `all_gpus` cover everything
    in the logs, and `log_gpus` are the GPUs from which the job's were chosen. If no job stands out
    from the logs, `span` is `extent`.

    `find_totals` lets the cache supply the phase totals that it has kept, so a live run need not
    add up all its intervals again.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        adjustments: Adjustments | None = None,
        find_totals: Callable[[int, TiedSources], PhaseTotals] | None = None,
    ) -> None:
        self._recent_totals: dict[Span, dict[Kind, TimeAndEnergy]] = {}
        self.adjustments = adjustments = adjustments or Adjustments()

        # Place the files. A log that gets an estimated clock is then placed again, by that clock.
        self.alignment = align(sources, adjustments.offsets, adjustments.origin_s)
        self.sources = with_estimates(sources, self.alignment, adjustments.kinds)
        if self.sources != list(sources):
            self.alignment = align(self.sources, adjustments.offsets, adjustments.origin_s)
        self.alignment, self.chains = join_chains(self.alignment)
        placements, self.timed = self.alignment.placements, self.alignment.unit == "seconds"
        self.simulated = any(source.parsed.info.simulated for source in self.sources)

        # List the GPUs, and choose those that may count.
        self.all_gpus = find_gpus(placements)
        mark_repeated_totals(self.all_gpus)
        chosen = [gpu for gpu in self.all_gpus if gpu.id in (adjustments.gpus or ())]
        self._commands = [it for source in self.sources for it in source.parsed.info.commands]
        self.gpus = self.log_gpus = chosen or default_gpus(self.all_gpus, self._commands)

        # Place the curves. Those of a resumed training are joined into one.
        self.trainings = find_trainings(placements, self.chains)  # for each log or chain of logs
        joined = {p: series for each in self.chains for p, series in join_series(each).items()}
        self.metrics = place_metrics({p: joined.get(p, p.parsed.series) for p in placements})

        # The files that share a clock form the first group. Each other log, or chain, has its own.
        loose = [p for p in placements if p.loose and not adjustments.one_run]
        tied = [p for p in placements if p not in loose]
        chain_of = {placement: each for each in self.chains for placement in each}
        apart = [each for p in loose if (each := chain_of.get(p, [p]))[0] is p]
        self.groups = [self._group(members) for members in [tied, *apart] if members]
        self.extent = enclosing(it.extent for it in self.groups) if self.groups else (0.0, 0.0)
        self.estimated_clock = any(group.estimated_clock for group in self.groups)
        # The first group that has train or eval phases.
        self.phased = next((group for group in self.groups if group.shaded), None)

        # Leave out the time and the GPUs that are not the job's, and total what remains.
        self.job = self._find_job(bool(chosen)) if self.timed else None
        # A span that the user chose may leave out a part of the training.
        self.span_chosen = self.job is not None and adjustments.job_span != (None, None)
        self.span, self.waits = self.extent, self.job.waits if self.job else []
        if self.job:
            self._narrow_to(self.job)
        self.duration_s = self.seconds(*self.groups[0].span) if self.timed else None
        self.metrics = without_repeats(self.metrics)
        self.meter = EnergyMeter(self.gpus)
        for number, group in enumerate(self.groups):
            group.metrics = [it for it in self.metrics if it.placement in group.placements]
            # As a log grows, its estimated bands can move, so their totals are not kept.
            if group.phases and find_totals and not group.estimated:
                group.phase_totals = find_totals(number, group)
            elif group.phases:
                group.update(group.phase_totals)

    def _group(self, placements: list[Placement]) -> TiedSources:
        spans = [m.curve.span for m in self.metrics if m.placement in placements]
        extent = enclosing([*spans, *(placement.span for placement in bounding(placements))])
        gpus = [gpu for gpu in self.gpus if gpu.placement in placements]
        phases = find_phases(placements, self.adjustments.kinds)
        return TiedSources(placements, phases, gpus, self.timed, extent)

    def _find_job(self, gpus_chosen: bool) -> Job | None:
        group = self.groups[0]
        aligned = [placement for placement in group.placements if not placement.loose]
        if any(gpu.placement not in aligned for gpu in self.gpus):
            aligned = []  # a log cannot say when a GPU worked for it unless they share a clock
        start, end = (it.on(self.alignment) if it else None for it in self.adjustments.job_span)
        attempts = [attempt for log in self.trainings for attempt in chain(*log)]
        return find_job(aligned, attempts, self.gpus, group.extent, (start, end), gpus_chosen)

    def _narrow_to(self, job: Job) -> None:
        """Make the GPUs and the span the job's, and mark when it did not hold each GPU."""
        group, held = self.groups[0], set(job.gpus)
        self.gpus = [gpu for gpu in self.gpus if gpu in held]
        group.gpus = [gpu for gpu in group.gpus if gpu in held]
        group.span, group.span_chosen, group.waits = job.span, self.span_chosen, job.waits
        self.span = self.extent if job.span == group.extent else job.span
        for gpu in group.gpus:
            gpu.absences = job.absences(gpu)
        if self.span_chosen:
            for metric in (it for it in self.metrics if it.placement in group.placements):
                metric.within = job.span[0] - 1e-6, job.span[1] + 1e-6

    @property
    def evaluations(self) -> int:
        """How many evaluations the chart shows, as bands or as marks."""
        return sum(len(g.phase_totals.blocks["eval"]) + len(g.eval_marks.at) for g in self.groups)

    @property
    def narrowed(self) -> bool:
        """Whether the job has less time or fewer GPUs than the logs hold."""
        fewer = len(self.gpus) < sum(not gpu.repeats for gpu in self.all_gpus)
        return fewer or self.span != self.extent or bool(self.waits)

    @property
    def attempts(self) -> int:
        """How many times the job was started."""
        counts = [1 + sum(not it.is_guess for it in each[1:]) for each in chain(*self.trainings)]
        return max([1, self.job.commands if self.job else 0, *counts])

    @cached_property
    def energy_j(self) -> float | None:
        """The job's GPU energy; None if it has no power readings."""
        return self.meter.between(*self.span)[0]

    def status(self) -> RunStatus:
        """How the job ended, or whether it is at work now."""
        return find_status(self.sources)

    def seconds(self, start: float, end: float) -> float:
        """The time in a range, without the waits between attempts."""
        waited_s = seconds_within(self.waits, np.array([start, end]))
        return float(end - start - np.diff(waited_s)[0])

    def _range(self, start: float, end: float) -> Span:
        """Replace an open end of a range by the job's."""
        first, last = self.span
        return first if start == -np.inf else start, last if end == np.inf else end

    def group_of(self, placement: Placement) -> TiedSources:
        return next(group for group in self.groups if placement in group.placements)

    def joined(self, metric: Metric) -> bool:
        """Whether a metric shares a clock with all the GPUs, so that its points have an energy."""
        group = self.group_of(metric.placement)
        return bool(group.meter) and len(group.gpus) == len(self.gpus)

    def has_times(self, metric: Metric) -> bool:
        """Whether a metric's positions are real times, which those of a stretched log are not."""
        return self.timed and (metric.placement.mode != "stretch" or self.adjustments.one_run)

    def spent_j(self, metric: Metric, start: float, end: float) -> float | None:
        """Return the energy used between two of a metric's positions, or None if it is unknown.

        It is known only if the metric shares a clock with the GPUs, and nearly all power was read.
        """
        if not self.joined(metric):
            return None
        ends = np.array([start, end])
        if self.meter.unread_s(ends)[0] > (1 - MIN_COVERAGE) * self.seconds(start, end) + 1e-6:
            return None
        return float(np.diff(self.meter.energy_j(ends))[0])

    @cached_property
    def host(self) -> Host:
        """The CPUs and the RAM of the job's hosts. It is false if no file has their readings."""
        tied = self.groups[0].placements if self.groups else []
        span = self.groups[0].span if self.groups else self.span
        return Host(self.sources, tied, self.all_gpus, span, self._away_from, self.duration_s)

    def _away_from(self, host: str) -> list[Span]:
        """When the job was not on a host. Its GPUs tell, unless a recorder ran there."""
        recorded = any(command.host == host for command in self._commands)
        gpus = [gpu for gpu in self.all_gpus if host and gpu.host == host]
        is_told = gpus and self.gpus and all(gpu.host for gpu in self.gpus) and not recorded
        return self.job.absences(*gpus) if self.job and is_told else self.waits

    def host_by_kind(self, start: float, end: float) -> dict[Kind, HostEnergy]:
        """The CPU's and RAM's energy in train, eval and other. Empty if no clock ties them."""
        if not (self.host and self.host.is_tied and self.phased is self.groups[0]):
            return {}
        blocks = self.groups[0].phase_totals.blocks
        usage = {kind: self.host.energy_j(*blocks[kind].within(start, end)) for kind in blocks}
        rest = {
            part: max(whole_j - sum(it.get(part, 0) for it in usage.values()), 0)
            for part, whole_j in self.host.energy_j(start, end).items()
        }
        return usage | {"other": rest}

    def host_in(self, phase: Phase) -> HostEnergy:
        """The CPU's and RAM's energy in the intervals of one phase. Empty if no clock ties them."""
        if not (self.host and self.host.is_tied and phase in self.groups[0].phases):
            return {}
        return self.host.energy_j(*np.clip(phase.spans()[:2], *self.span))

    @cached_property
    def headline(self) -> Metric | None:
        """The run's main score: see `Metric.standing`."""
        rated = best_first([metric for metric in self.metrics if metric.direction])
        return next((metric for metric in rated if metric.best()), None)

    @cached_property
    def counts(self) -> list[Count]:
        """The steps, and the logged values that rise, such as tokens."""
        return find_counts(self.metrics)

    @cached_property
    def file_metrics(self) -> list[Metric]:
        """Each file's own series, before resumed files are joined."""
        return place_metrics({it: it.parsed.series for it in self.alignment.placements})

    @cached_property
    def events(self) -> list[Event]:
        events = []
        for placement in self.alignment.placements:
            group = self.group_of(placement)
            for fact in placement.parsed.events:
                span = error_span(fact, placement, group.gpus, group.extent[1])
                at = span.likeliest_s if span else locate_fact(fact, placement)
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
        wanted = self._range(start, end)
        if (totals := self._recent_totals.get(wanted)) is None:
            totals = self._by_kind(*wanted)
            # One view asks several times, for its range and for the whole job.
            self._recent_totals = dict([*self._recent_totals.items()][-3:]) | {wanted: totals}
        return dict(totals)

    def _by_kind(self, start: float, end: float) -> dict[Kind, TimeAndEnergy]:
        if not self.groups:
            return dict.fromkeys(KINDS, TimeAndEnergy())
        group = self.phased or self.groups[0]
        # Energy of GPUs that are not aligned with the phases is "other", unless no GPU is aligned.
        meter = self.meter if group.meter or not group.shaded else group.meter
        return group.by_kind((start, end), meter, tuple(np.clip([start, end], *self.extent)))

    def by_name(self) -> list[tuple[Phase, TimeAndEnergy]]:
        """The time and energy of each phase name. Nested phases overlap, so these do not add up."""
        usages = [(phase, group.usage(phase)) for group in self.groups for phase in group.phases]
        return [(phase, usage) for phase, usage in usages if usage.count]

    def unmatched_logs(self) -> list[str]:
        """Return the names of the shared logs that no clock ties to the run's own files."""
        adjustments, placements = self.adjustments, self.alignment.placements
        shared = [each for each in placements if each.source.name in adjustments.shared]
        if not shared or any(adjustments.job_span):  # the user has said which part is the job's
            return []
        tied = any(not each.loose for each in placements if each not in shared)
        has_energy = self.job and (self.energy_j is not None or not self.gpus)
        return [each.source.name for each in shared if each.loose or not (tied and has_energy)]

    def without_unmatched_logs(self) -> "Timeline":
        """Return the run without its `unmatched_logs`, which hold other runs' energy too."""
        if not (unmatched := self.unmatched_logs()):
            return self
        own = [source for source in self.sources if source.name not in unmatched]
        return Timeline(own, replace(self.adjustments, shared=()))
