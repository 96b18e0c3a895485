"""Splits a run's training logs into attempts and separate trainings, and says when each ran."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.job.activity import MIN_HELD_MIB, SAMPLES, LoggedSpan
from wattline.analysis.kinds import kind_of
from wattline.analysis.metrics.resume import (
    Chain,
    main_series,
    purge_step,
    says_resumed,
    starts_afresh,
    starts_late,
)
from wattline.columns.arrays import usual_gap
from wattline.columns.column import Floats
from wattline.columns.curve import place
from wattline.columns.series import Series

MANY_RESTARTS = 200  # in one file; steps that go back more often may be those of ranks in turn
MAX_ATTEMPTS = 2_000  # in one file; past this, only the longest pauses divide it, with a warning
PAUSE_GAPS = 5  # times the usual time between two points
MIN_ROWS = 2
MIN_SILENCE_S = 1800.0
MIN_FREE_SHARE = 0.25  # of a silence; a script that starts each training anew frees them briefly


@dataclass(frozen=True, eq=False)
class Attempt:
    """One start of a training, up to where it stopped: a slice of its file's main series."""

    placement: Placement
    series: Series
    rows: slice
    resumed: bool  # it goes on from the attempt before it
    is_guess: bool  # only the fall of a step that is not checked shows it, so it is not reported

    @property
    def steps(self) -> Floats:
        return self.series.keys(self.series.step_key)[self.rows]

    @property
    def positions(self) -> Floats | None:
        """Return the timeline positions of its first and last row, if the rows have any."""
        key = self.placement.key or self.series.step_key
        if not self.series.has(key):
            return None
        return self.placement.scale.forward(self.series.keys(key)[self.rows][[0, -1]])

    def position_of(self, step: float) -> float:
        """Return where on the timeline it reached a step. Steps before its first are estimated."""
        keys = self.series.keys(self.placement.key or self.series.step_key)[self.rows]
        steps = self.steps
        if step >= steps[0] or steps[-1] == steps[0]:
            row = max(int(steps.searchsorted(step, "right")) - 1, 0)
            own = np.interp(step, steps[row : row + 2], keys[row : row + 2])
        else:
            own = keys[0] - (steps[0] - step) * usual_gap(keys) / (usual_gap(steps) or np.inf)
        return place(self.placement.scale, float(own))

    @property
    def checkpoint_step(self) -> float:
        """Return the step that it started from: 0, or that of the checkpoint that it loaded."""
        steps, purged = self.steps, purge_step(self.placement.source)
        if purged is not None and self.rows.start == 0 and self.series.step_key == "step":
            return min(purged, float(steps[0]))
        return max(float(steps[0]) - (usual_gap(steps) or 1), 0.0)


@dataclass(frozen=True)
class Training:
    """One training from its start, with every attempt that resumed it."""

    attempts: list[Attempt]

    @property
    def redone(self) -> list[tuple[Attempt, Attempt, float]]:
        """Each restart that lost work: the attempt before, the one after and the last step kept."""
        found = []
        for earlier, later in pairwise(self.attempts):
            step = later.checkpoint_step
            saved = [
                event.step
                for event in earlier.placement.parsed.events
                if event.values.get("type") == "checkpoint" and event.step is not None
            ]
            if earlier.series.step_key == "step":
                step = max((each for each in saved if step <= each <= later.steps[0]), default=step)
            if later.steps[0] <= earlier.steps[-1] > step > 0 and not later.is_guess:
                found.append((earlier, later, step))
        return found


def find_trainings(
    placements: Sequence[Placement], chains: Sequence[Chain]
) -> list[list[Training]]:
    """Return, for each log or chain of logs, its trainings in the order that they ran.

    Where the step falls back to a checkpoint, as from 500 to 400, a new attempt of the same
    training begins. Where it falls back to the start, a new training does.
    """
    chained = {placement for chain in chains for placement in chain}
    found = []
    for chain in [*chains, *([p] for p in placements if p not in chained)]:
        trainings: list[Training] = []
        for number, placement in enumerate(chain):
            for attempt in _attempts(placement, resumed=number > 0):
                if attempt.resumed and trainings:
                    trainings[-1].attempts.append(attempt)
                else:
                    trainings.append(Training([attempt]))
        if trainings:
            found.append(trainings)
    return found


def start_step(trainings: Sequence[Sequence[Training]]) -> float:
    """Return the step or epoch of the checkpoint from which all of a run's logs begin, or 0."""
    firsts = [first for each in trainings if len((first := each[0].attempts[0]).steps) > 1]
    events = [event for it in firsts for event in it.placement.parsed.events]
    return min((it.checkpoint_step * starts_late(it.steps, events) for it in firsts), default=0)


def _attempts(placement: Placement, resumed: bool) -> Iterator[Attempt]:
    parsed = placement.parsed
    if (series := main_series(parsed.series)) is None:
        return
    steps, backs = series.keys(series.step_key), series.backs(series.step_key)
    resets, is_sure = (it.resets, it.is_sure) if (it := parsed.reading) else (None, True)
    announced: set[int] = set()
    if series.has("line"):
        lines = [event.line for event in parsed.events if says_resumed(event)]
        announced = set(series.keys("line").searchsorted(lines).tolist())
    times_s = series.keys("time_s") if series.has("time_s") else np.zeros(len(series))
    if len(backs) * MIN_ROWS >= len(series):
        backs = backs[:0]
    elif len(backs) > MANY_RESTARTS:
        paused = times_s[backs] - times_s[backs - 1] > PAUSE_GAPS * max(usual_gap(times_s), 1)
        backs = backs[paused | (steps[backs] <= steps[0])]
    found = {*announced, *backs.tolist(), *_after_false_starts(series)}
    starts = np.array(sorted(found - {0, len(series)}), np.int64)
    longest = np.argsort(times_s[starts - 1] - times_s[starts], kind="stable")[: MAX_ATTEMPTS - 1]
    for first, stop in pairwise([0, *np.sort(starts[longest]).tolist(), len(series)]):
        goes_on = resets == "resume" if resets else not starts_afresh(steps[first:stop])
        goes_on = (goes_on or first in announced) if first else resumed
        is_guess = bool(first) and first not in announced and not is_sure
        yield Attempt(placement, series, slice(first, stop), goes_on, is_guess)


def _after_false_starts(series: Series) -> list[int]:
    """Return where a training starts after one that logged only its first point.

    The step does not fall there. It stays at its first value, with start-up lines in between.
    """
    steps = series.keys(series.step_key)
    repeats = np.flatnonzero(steps[1:] == steps[:-1]) + 1
    if not (len(repeats) and series.has("line") and (steps[repeats] == steps[0]).all()):
        return []
    lines = series.keys("line")
    return [*repeats[lines[repeats] - lines[repeats - 1] > 2 * usual_gap(lines) + 2].tolist()]


def logged_spans(
    placements: Sequence[Placement],
    trainings: Sequence[Training],
    gpus: Sequence[Gpu],
    whole_s: float,
) -> list[LoggedSpan]:
    """Return when each timed log or marker file was being written, split where it was resumed.

    `whole_s` is the run's length. It stands in for the time between lines if a file has only one.
    """
    attempts = [attempt for training in trainings for attempt in training.attempts]
    spans = []
    for placement in placements:
        if span := _logged_span(placement, whole_s):
            own = [each for each in attempts if each.placement is placement]
            spans += _split(span, own, gpus) if own and own[0].series.has("time_s") else [span]
    return spans


def _logged_span(placement: Placement, whole_s: float) -> LoggedSpan | None:
    parsed = placement.parsed
    if placement.key != "time_s" or not parsed.timed:
        return None
    timed = parsed.series_with("time_s")
    times_s = [time_s for series in timed for time_s in series.bounds("time_s")]
    times_s += [
        t for each in parsed.intervals.values() for t in (each.starts_s[0], each.reach_s[-1])
    ]
    times_s += [t for each in parsed.info.open_intervals for t in (each.start_s, each.end_s)]
    if not times_s:
        return None
    times_s += [event.time_s for event in parsed.events if event.time_s is not None]
    start_s, end_s = placement.scale.forward(np.array([min(times_s), max(times_s)])).tolist()
    names = [name for name, each in parsed.intervals.items() if not each.inferred]
    names += [each.name for each in parsed.info.open_intervals if not each.inferred]
    interval_s = 0.0
    if not any(kind_of(name) == "train" for name in names):
        longest = max(timed, key=len, default=None)
        interval_s = (usual_gap(longest.keys("time_s")) if longest else 0.0) or whole_s
    return LoggedSpan(start_s, end_s, interval_s, interval_s, placement.source.growing)


def _split(span: LoggedSpan, attempts: Sequence[Attempt], gpus: Sequence[Gpu]) -> list[LoggedSpan]:
    """Split a log's span where it was resumed, or where a new training follows a long silence.

    A short silence between trainings splits it only if all the GPUs stood free for a good part of
    it. Otherwise one script went on from one to the next, perhaps testing in between.
    """
    first = attempts[0]
    loaded = first.resumed or any(map(says_resumed, first.placement.parsed.events))
    began_s = first.position_of(first.checkpoint_step if loaded else 0)
    spans = (
        [replace(span, lead_s=max(span.start_s - began_s, 0.0))] if len(first.steps) > 1 else [span]
    )
    for earlier, later in pairwise(attempts):
        before, after = earlier.positions, later.positions
        if before is None or after is None:
            continue
        lengths_s = np.ptp(before), np.ptp(after)
        apart_s = max(MIN_SILENCE_S, max(lengths_s) / 2, 10 * span.interval_s)
        between_s = np.linspace(before[1], after[0], SAMPLES)
        free = ((gpu.nearest("memory_mib", between_s) < MIN_HELD_MIB).mean() for gpu in gpus)
        is_relaunch = later.resumed or min(free, default=0) > MIN_FREE_SHARE
        if after[0] - before[1] > (0 if is_relaunch else apart_s):
            spans[-1] = replace(spans[-1], end_s=float(before[1]), growing=False)
            spans.append(replace(span, start_s=float(after[0]), lead_s=span.interval_s))
    return spans
