"""Puts a run's files on one timeline. Pages, reports and findings get their figures from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np

from wattline.analysis.alignment import Placement, align
from wattline.analysis.clocks import Offset
from wattline.analysis.gpus import EnergyMeter, Gpu, find_gpus
from wattline.analysis.kinds import KINDS, SHADED, Kind, direction, prominence
from wattline.analysis.phases import Phase, PhaseTotals, find_phases
from wattline.analysis.source import Source
from wattline.columns.column import ColumnFolder
from wattline.columns.curve import Curve, PiecewiseScale, Point, place
from wattline.columns.series import Key, Series, SeriesId
from wattline.data_loaders.names import SeriesName, is_split_guessed
from wattline.data_loaders.tables import Fact


@dataclass(frozen=True)
class Adjustments:
    """The user's settings for how a run's files fit together."""

    offsets: Mapping[str, Offset] = field(default_factory=dict)
    one_run: bool = False  # the user confirmed that files with no common clock are one run
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    gpus: tuple[str, ...] | None = None  # the ids of the GPUs to count; None for all
    origin_s: float | None = None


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
    span: tuple[float, float]
    phase_totals: PhaseTotals = field(init=False)

    @cached_property
    def meter(self) -> EnergyMeter:
        return EnergyMeter(self.gpus)

    @property
    def shaded(self) -> bool:
        return any(phase.kind != "other" for phase in self.phases)

    @property
    def inferred(self) -> bool:
        return any(phase.inferred for phase in self.phases)

    def update(self, phase_totals: PhaseTotals) -> PhaseTotals:
        ends = [
            place(placement.scale, span[1])
            for placement in self.placements
            if placement.source.growing and (span := placement.source.parsed.span_s)
        ]
        phase_totals.update(self.phases, self.meter, min(ends, default=self.span[1]))
        return phase_totals


@dataclass(frozen=True, eq=False)
class Metric:
    """One series, placed on the run's timeline."""

    id: SeriesId
    series: Series
    curve: Curve
    placement: Placement
    split_guessed: bool = False  # the file did not say whether this is train or eval

    @property
    def row(self) -> str:
        """Metrics with the same row name are drawn together."""
        return self.id.name.lower()

    def best(self) -> Point | None:
        extremes, better = self.curve.extremes(), direction(self.id.name)
        return extremes[better > 0] if extremes and better else None


@dataclass(frozen=True)
class Event:
    fact: Fact
    source: str
    at: float | None
    group: TiedSources


TotalsSource = Callable[[int, TiedSources], PhaseTotals]


def fresh_totals(_number: int, group: TiedSources) -> PhaseTotals:
    return group.update(PhaseTotals(ColumnFolder()))


class Timeline:
    """A run's aligned files. Positions count from 0, in seconds if any file has a clock."""

    def __init__(
        self,
        sources: Sequence[Source],
        adjustments: Adjustments | None = None,
        find_totals: TotalsSource = fresh_totals,
    ) -> None:
        self.sources = list(sources)
        self.adjustments = adjustments = adjustments or Adjustments()
        self.alignment = align(sources, adjustments.offsets, adjustments.origin_s)
        placements = self.alignment.placements
        self.all_gpus = find_gpus(placements)
        chosen = [gpu for gpu in self.all_gpus if gpu.id in (adjustments.gpus or ())]
        self.gpus = chosen or [gpu for gpu in self.all_gpus if not gpu.repeats]
        self.meter = EnergyMeter(self.gpus)
        self.metrics = [metric for placement in placements for metric in _metrics(placement)]
        loose = [p for p in placements if p.loose and not adjustments.one_run]
        tied = [p for p in placements if p not in loose]
        self.groups = [self._group(members) for members in [tied, *([p] for p in loose)] if members]
        for number, group in enumerate(self.groups):
            group.phase_totals = (
                find_totals(number, group) if group.phases else PhaseTotals(ColumnFolder())
            )

    def _group(self, placements: list[Placement]) -> TiedSources:
        spans = [m.curve.span for m in self.metrics if m.placement in placements]
        for placement in placements:
            if span := placement.source.parsed.span_s:
                spans.append((place(placement.scale, span[0]), place(placement.scale, span[1])))
        gpus = [gpu for gpu in self.gpus if gpu.parts[0].placement in placements]
        phases = find_phases(placements, self.adjustments.kinds)
        return TiedSources(placements, phases, gpus, (float(np.min(spans)), float(np.max(spans))))

    @property
    def timed(self) -> bool:
        return self.alignment.unit == "seconds"

    @property
    def simulated(self) -> bool:
        return any(source.parsed.info.simulated for source in self.sources)

    @property
    def span(self) -> tuple[float, float]:
        """The first and the last position that any file covers."""
        spans = [group.span for group in self.groups] or [(0.0, 0.0)]
        return min(start for start, _ in spans), max(end for _, end in spans)

    @property
    def duration_s(self) -> float | None:
        """The time that the aligned files cover; None if no file has a clock."""
        return self.groups[0].span[1] - self.groups[0].span[0] if self.timed else None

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
        rated = [metric for metric in self.metrics if direction(metric.id.name)]
        rated.sort(key=lambda m: (m.id.split != "eval", prominence(m.id.name), m.id.per != "epoch"))
        return next((metric for metric in rated if metric.best()), None)

    @cached_property
    def events(self) -> list[Event]:
        return [
            Event(fact, placement.source.name, _locate(fact, placement), self.group_of(placement))
            for placement in self.alignment.placements
            for fact in placement.source.parsed.events
        ]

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
        peaks = [(gpu, point) for gpu in self.gpus if (point := gpu.peak(quantity, start, end))]
        return max(peaks, key=lambda peak: peak[1].value, default=None)

    def by_kind(self, start: float = -np.inf, end: float = np.inf) -> dict[Kind, TimeAndEnergy]:
        """The time and energy of train, eval and other in a range. They add up to its total."""
        group = self.phased or (self.groups[0] if self.groups else None)
        unknown = {kind: TimeAndEnergy(0, None, None, None) for kind in KINDS}
        if group is None:
            return unknown
        edges = np.clip([start, end], *group.span)
        # Energy of GPUs that are not aligned with the phases is "other", unless no GPU is aligned.
        meter = self.meter if group.meter or not group.shaded else group.meter
        whole = np.clip([start, end], *self.span)
        rest = np.diff([edges, meter.energy_j(whole), meter.covered_s(whole)])[:, 0]
        if not group.shaded:
            return unknown | {"other": self._usage(int(rest[0] > 0), rest)}
        usage: dict[Kind, TimeAndEnergy] = {}
        for kind in SHADED:
            blocks = group.phase_totals.blocks[kind]
            totals, rows = np.diff(blocks.totals(group.meter, edges))[:, 0], blocks.rows(*edges)
            usage[kind] = self._usage(rows.stop - rows.start, totals, bool(meter))
            rest -= totals
        # Sums of many blocks differ from the whole in their last bits.
        rest[np.abs(rest) < 1e-5] = 0
        return usage | {"other": self._usage(0, np.maximum(rest, 0), bool(meter))}

    def by_name(self) -> list[tuple[Phase, TimeAndEnergy]]:
        """The time and energy of each phase name. Nested phases overlap, so these do not add up."""
        return [
            (phase, self._usage(tally.count, tally.totals, bool(group.meter)))
            for group in self.groups
            for phase in group.phases
            if (tally := group.phase_totals.tallies[phase.source, phase.name]).count
        ]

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


def _metrics(placement: Placement) -> list[Metric]:
    metrics, parsed = [], placement.source.parsed
    lengths = {SeriesName._make(it[:3]): len(series) for it, series in parsed.series.items()}
    for identity, series in parsed.series.items():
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
