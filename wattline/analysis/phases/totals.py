"""Totals the time and energy of a run's phases, by kind and by name."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.files.source import Intervals
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.kinds import KINDS, SHADED, Kind, kind_of
from wattline.analysis.phases.blocks import Spans, join, to_blocks
from wattline.columns.arrays import Floats, Ints
from wattline.columns.column import Column, ColumnFolder
from wattline.columns.curve import Scale

MIN_PAUSE_S = 1.0
MEASURED_SPANS = 2**14  # spans measured at a time, so that the work stays in the CPU's cache
WINDOW_INTERVALS = 2**16
MAX_WINDOWS = 32
UNSETTLED_S = 120.0  # this much of a growing run's end may still change


@dataclass(frozen=True, eq=False)
class Phase:
    """All the intervals that one file has under one name, such as `train_step`."""

    name: str
    kind: Kind
    inferred: bool
    estimated: bool  # from the durations that the source states
    source: str
    scale: Scale
    closed: Intervals
    unclosed: Floats  # a start and an end in each row, on the source's clock

    def rows(self, start: float, end: float) -> slice:
        """The closed intervals that touch a range of the timeline."""
        return self.closed.rows(*self.scale.back(np.array([start, end])))

    def spans(self, rows: slice = slice(None), label: int | None = None) -> Spans:
        """These closed intervals and all open ones, labelled by kind unless `label` is given."""
        starts = self.scale.forward(np.append(self.closed.starts_s[rows], self.unclosed[:, 0]))
        ends = self.scale.forward(np.append(self.closed.ends_s[rows], self.unclosed[:, 1]))
        label = KINDS.index(self.kind) if label is None else label
        return Spans(starts, ends, np.full(len(starts), label))


def find_phases(placements: Sequence[Placement], kinds: Mapping[str, Kind]) -> list[Phase]:
    """Return the phases of these files. `kinds` has the user's corrections, by phase name.

    Phases that were only inferred from log lines are dropped if any file marks train or eval.
    """
    phases = []
    for placement in placements:
        parsed, source = placement.parsed, placement.source.name
        closed, unclosed = dict(parsed.intervals), parsed.info.open_intervals
        for interval in unclosed:
            closed.setdefault(interval.name, Intervals(ColumnFolder(), interval.inferred))
        for name, intervals in closed.items():
            pairs = np.reshape([(i.start_s, i.end_s) for i in unclosed if i.name == name], (-1, 2))
            how = kinds.get(name) or kind_of(name), intervals.inferred, parsed.estimated_bands
            phases.append(Phase(name, *how, source, placement.scale, intervals, pairs))
    return [phase for phase in phases if not phase.inferred] if are_marked(phases) else phases


def are_marked(phases: Sequence[Phase]) -> bool:
    """Whether a file states when it trains or evaluates, so that nothing need be inferred."""
    return any(not phase.inferred and phase.kind != "other" for phase in phases)


def measure(meter: EnergyMeter, starts: Floats, ends: Floats) -> Floats:
    """Return three rows, with a column for each span: its seconds, energy and seconds read."""
    each = np.empty((3, len(starts)))

    def fill(at: int) -> None:
        rows = slice(at, at + MEASURED_SPANS)
        edges = np.stack([starts[rows], ends[rows]], axis=1).ravel()
        for row, totals in enumerate((edges, meter.energy_j(edges), meter.covered_s(edges))):
            each[row, rows] = totals[1::2] - totals[::2]

    if len(starts) > MEASURED_SPANS:
        with ThreadPoolExecutor(2) as pool:  # NumPy lets other threads run while it works
            list(pool.map(fill, range(0, len(starts), MEASURED_SPANS)))
    elif len(starts):
        fill(0)
    return each


class BlocksOfKind(Intervals):
    """The train blocks or the eval blocks of a run, in order.

    Each block stores the summed time and energy of all before it. So the totals of any range take
    two look-ups, even among a million blocks.
    """

    def __init__(self, column_folder: ColumnFolder) -> None:
        super().__init__(column_folder, inferred=False)
        self._reach = self._ends  # blocks do not overlap
        self._before = [Column(column_folder) for _ in range(3)]

    def within(self, start: float, end: float) -> Floats:
        """The blocks that touch a range and cut to it, as a row of starts and a row of ends."""
        rows = self.rows(start, end)
        return np.clip([self.starts_s[rows], self.ends_s[rows]], start, end)

    def seconds(self, times: Floats) -> Floats:
        """The time inside blocks up to each time."""
        if not len(self):
            return np.zeros(times.shape)
        rows, starts, ends = self._last_begun(times)
        before_s: Floats = self._before[0].array[rows]
        return before_s + ends - starts

    def totals(self, meter: EnergyMeter, times: Floats) -> Floats:
        """Return the seconds, energy and seconds read inside blocks, up to each time."""
        if not len(self):
            return np.zeros((3, len(times)))
        rows, starts, ends = self._last_begun(times)
        before: Floats = np.stack([column.array[rows] for column in self._before])
        return before + measure(meter, starts, ends)

    def _last_begun(self, times: Floats) -> tuple[Ints, Floats, Floats]:
        """Return for each time the last block begun, its start, and how far it has come."""
        rows = np.maximum(np.searchsorted(self.starts_s, times, "right") - 1, 0)
        return rows, self.starts_s[rows], np.clip(times, self.starts_s[rows], self.ends_s[rows])

    def splice(self, cut: float, new: Spans, meter: EnergyMeter) -> None:
        """Keep what lies before `cut`, and take the rest from `new`."""
        new = new.take(new.ends > cut)
        starts, ends = np.maximum(new.starts, cut), new.ends
        at = int(np.searchsorted(self.starts_s, cut))
        before = np.zeros(3)
        if at:
            at -= 1
            before = np.array([column.array[at] for column in self._before])
            if self.ends_s[at] >= cut and len(starts) and starts[0] == cut:
                starts[0] = self.starts_s[at]
            else:
                starts = np.append(self.starts_s[at], starts)
                ends = np.append(min(self.ends_s[at], cut), ends)
        each = measure(meter, starts, ends)
        running = np.cumsum(each, axis=1) - each + before[:, None]
        self._starts.write(at, starts)
        self._ends.write(at, ends)
        for column, values in zip(self._before, running, strict=True):
            column.write(at, values)


@dataclass
class _NameTotals:
    """The count, time and energy of one phase name. Intervals that can't change are summed once."""

    settled: int = 0
    settled_totals: Floats = field(default_factory=lambda: np.zeros(3))
    count: int = 0
    totals: Floats = field(default_factory=lambda: np.zeros(3))

    def update(self, phase: Phase, meter: EnergyMeter, settled: float) -> None:
        closed, stop = phase.closed, phase.rows(settled, np.inf).start
        while self.settled < stop:
            rows = slice(self.settled, min(self.settled + WINDOW_INTERVALS, stop))
            edges = (phase.scale.forward(edge[rows]) for edge in (closed.starts_s, closed.ends_s))
            self.settled_totals = self.settled_totals + measure(meter, *edges).sum(axis=1)
            self.settled = rows.stop
        spans = phase.spans(slice(self.settled, None))
        self.count = self.settled + len(spans.starts)
        self.totals = self.settled_totals + measure(meter, spans.starts, spans.ends).sum(axis=1)


class PhaseTotals:
    """The blocks of each kind, and the totals of each phase name, for files that share a clock.

    The cache keeps it between requests. As a live run grows, `update` works out only the last
    minutes again. The time before those is called settled.
    """

    def __init__(self, column_folder: ColumnFolder) -> None:
        self.blocks = {kind: BlocksOfKind(column_folder) for kind in SHADED}
        self.tallies: dict[tuple[str, str], _NameTotals] = {}  # by source and name
        self._settled = -np.inf
        self._fingerprint: object = None

    def update(self, phases: Sequence[Phase], meter: EnergyMeter, growing_from: float) -> None:
        """Bring the totals up to date. `growing_from` is where the slowest growing file ends."""
        pauses_s = _pauses_s(phases)
        before = self._fingerprint
        if before and before != _fingerprint(phases, meter, pauses_s, self._settled):
            self._settled, self.tallies = -np.inf, {}
        cut, margin_s = self._settled, 2 * float(pauses_s.max())
        self._settled = max(cut, growing_from - UNSETTLED_S - margin_s)
        for start, end in pairwise([cut, *_window_edges(phases, cut), np.inf]):
            near = [phase.spans(phase.rows(start - margin_s, end + margin_s)) for phase in phases]
            blocks = to_blocks(join(near), pauses_s)
            for kind, of_kind in self.blocks.items():
                of_kind.splice(start, blocks.take(blocks.labels == KINDS.index(kind)), meter)
        for phase in phases:
            tally = self.tallies.setdefault((phase.source, phase.name), _NameTotals())
            tally.update(phase, meter, self._settled)
        self._fingerprint = _fingerprint(phases, meter, pauses_s, self._settled)


def _window_edges(phases: Sequence[Phase], start: float) -> list[float]:
    """Times that cut millions of intervals into windows, so that memory need not hold them all."""
    recent = [(phase, phase.rows(start, np.inf)) for phase in phases]
    step = max(WINDOW_INTERVALS, sum(rows.stop - rows.start for _, rows in recent) // MAX_WINDOWS)
    starts = [p.scale.forward(p.closed.starts_s[rows][step::step]) for p, rows in recent]
    # Shifted off round times, because `splice` loses a zero-length interval that lies on a cut.
    edges = np.unique(np.concatenate([[], *starts])) + np.pi * 1e-4
    return [float(edge) for edge in edges if edge > start]


def _pauses_s(phases: Sequence[Phase]) -> Floats:
    """Return for each kind the longest pause within a block: its median interval, at least 1 s."""
    if all(phase.estimated for phase in phases):  # each is a whole block already
        return np.zeros(len(KINDS))
    pauses_s = np.full(len(KINDS), MIN_PAUSE_S)
    for index, kind in enumerate(SHADED):
        # An inferred interval is already a whole stretch, so its length says nothing.
        closed = [phase.closed for phase in phases if phase.kind == kind and not phase.inferred]
        lengths_s = np.concatenate([[], *(c.ends_s[:1000] - c.starts_s[:1000] for c in closed)])
        if len(lengths_s):
            pauses_s[index] = max(MIN_PAUSE_S, float(np.median(lengths_s)))
    return pauses_s


def _fingerprint(
    phases: Sequence[Phase], meter: EnergyMeter, pauses_s: Floats, settled: float
) -> object:
    """Summarise the data before `settled`, so that a change to it shows and all is redone."""

    def begun(phase: Phase) -> int:
        still_open = phase.spans(slice(0))
        return int(phase.rows(-np.inf, settled).stop + (still_open.starts <= settled).sum())

    counts = [(p.source, p.name, p.kind, p.scale, count) for p in phases if (count := begun(p))]
    return counts, pauses_s.tolist(), round(float(meter.energy_j(np.array([settled]))[0]), 3)
