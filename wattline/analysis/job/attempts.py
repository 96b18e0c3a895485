"""Splits a run's training logs into attempts and separate trainings, and says when each ran.

An attempt may end in an error whose line has no time stamp, as in a traceback. That came after the
log's last stamp, and most likely when the GPUs' memory or power dropped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from wattline.analysis.busy import HALF_LOAD, USUAL_POWER, busy_level
from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.job.activity import MIN_HELD_MIB, SAMPLES, LoggedSpan, own_gpus
from wattline.analysis.kinds import kind_of
from wattline.analysis.metrics import resume
from wattline.analysis.units import format_moment
from wattline.columns.arrays import Floats, Span, enclosing, quantile, streaks, usual_gap
from wattline.columns.curve import place
from wattline.columns.series import Series
from wattline.data_loaders.tables import Fact

MANY_RESTARTS = 200  # in one file; steps that go back more often may be those of ranks in turn
MAX_ATTEMPTS = 2_000  # in one file; past this, only the longest pauses divide it, with a warning
PAUSE_GAPS = 5  # times the usual time between two points
MIN_ROWS = 2
MIN_SILENCE_S = 1800.0
MIN_FREE_SHARE = 0.25  # of a silence; a script that starts each training anew frees them briefly


DROP_SAMPLES = 1024
LOOK_BACK_S = 300.0  # the job's usual load is taken from this long before the last stamp
MIN_SPAN_S = 2.0  # a shorter span says no more than the stamp before it
MIN_STOP_S = 60.0  # a shorter dip is a pause, such as for a checkpoint
# A job may be silent this long, or half its length, before it fails: NCCL waits for up to 30 min.
# A later drop is more likely the end of the next job on its GPUs.
MAX_SILENCE_S = 3600.0
# Freed memory shows best that the process has ended: a job can hang at low power long before.
DROPS = {"memory_mib": ("memory", HALF_LOAD), "power_w": ("power", USUAL_POWER)}


class Attempt:
    """One start of a training, up to where it stopped: a slice of its file's main series.

    `resumed` says that it goes on from the attempt before it. With `is_guess`, only the fall of a
    step that is not checked shows it, so it is not reported.
    """

    def __init__(
        self, placement: Placement, series: Series, rows: slice, resumed: bool, is_guess: bool
    ) -> None:
        self.placement, self.series, self.rows = placement, series, rows
        self.resumed, self.is_guess = resumed, is_guess
        self.steps = series.keys(series.step_key)[rows]
        # What the file is placed by, such as a time. Not every series has it.
        self.is_placed = series.has(key := placement.key or series.step_key)
        self.keys = series.keys(key)[rows] if self.is_placed else np.empty(0)

    @property
    def positions(self) -> Span:
        """Where its first and its last row lie on the timeline."""
        return place(self.placement.scale, self.keys[0]), place(self.placement.scale, self.keys[-1])

    def position_of(self, step: float) -> float:
        """Return where on the timeline it reached a step. Steps before its first are estimated."""
        steps, keys = self.steps, self.keys
        if step >= steps[0] or steps[-1] == steps[0]:
            row = max(int(steps.searchsorted(step, "right")) - 1, 0)
            own = np.interp(step, steps[row : row + 2], keys[row : row + 2])
        else:
            own = keys[0] - (steps[0] - step) * usual_gap(keys) / (usual_gap(steps) or np.inf)
        return place(self.placement.scale, float(own))

    @property
    def checkpoint_step(self) -> float:
        """Return the step that it started from: 0, or that of the checkpoint that it loaded."""
        steps, purged = self.steps, resume.purge_step(self.placement.source)
        if purged is not None and self.rows.start == 0 and self.series.step_key == "step":
            return min(purged, float(steps[0]))
        return max(float(steps[0]) - (usual_gap(steps) or 1), 0.0)


Training = list[Attempt]  # one training from its start, with every attempt that resumed it


def find_trainings(
    placements: Sequence[Placement], chains: Sequence[resume.Chain]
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
                if not (attempt.resumed and trainings):
                    trainings.append([])
                trainings[-1].append(attempt)
        found.append(trainings)
    return [trainings for trainings in found if trainings]


def start_step(trainings: Sequence[Sequence[Training]]) -> float:
    """Return the step or epoch of the checkpoint from which all of a run's logs begin, or 0."""
    firsts = [first for each in trainings if len((first := each[0][0]).steps) > 1]
    events = [event for it in firsts for event in it.placement.parsed.events]
    steps = [it.checkpoint_step if resume.starts_late(it.steps, events) else 0 for it in firsts]
    return min(steps, default=0)


def _attempts(placement: Placement, resumed: bool) -> Iterator[Attempt]:
    parsed = placement.parsed
    if (series := resume.main_series(parsed.series)) is None:
        return
    steps, backs = series.keys(series.step_key), series.backs(series.step_key)
    resets, is_sure = (it.resets, it.is_sure) if (it := parsed.reading) else (None, True)
    lines = [event.line for event in parsed.events if resume.says_resumed(event)]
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
        goes_on = resets == "resume" if resets else not resume.starts_afresh(steps[first:stop])
        goes_on = (goes_on or first in announced) if first else resumed
        is_guess = bool(first) and first not in announced and not is_sure
        yield Attempt(placement, series, slice(first, stop), goes_on, is_guess)


def _after_false_starts(series: Series) -> list[int]:
    """Return where a training starts after one that logged only its first point.

    The step does not fall there. It stays at its first value, with start-up lines in between.
    """
    steps = series.keys(series.step_key)
    repeats = np.flatnonzero(steps[1:] == steps[:-1]) + 1
    if not (len(repeats) and (steps[repeats] == steps[0]).all()):
        return []
    lines = series.keys("line")
    return [*repeats[lines[repeats] - lines[repeats - 1] > 2 * usual_gap(lines) + 2].tolist()]


def logged_spans(
    placement: Placement, attempts: Sequence[Attempt], gpus: Sequence[Gpu], whole_s: float
) -> list[LoggedSpan]:
    """Return when a timed log or marker file was being written, split where it was resumed.

    `whole_s` is the run's length. It stands in for the time between lines if a file has only one.
    """
    parsed = placement.parsed
    if placement.key != "time_s" or not parsed.timed or not (spans := parsed.training_spans):
        return []
    spans += [(event.time_s, event.time_s) for event in parsed.events if event.time_s is not None]
    start_s, end_s = placement.scale.forward(np.array(enclosing(spans))).tolist()
    interval_s = 0.0
    if "train" not in map(kind_of, parsed.marked_phases):
        longest = max(parsed.series_with("time_s"), key=len, default=None)
        interval_s = (usual_gap(longest.keys("time_s")) if longest else 0.0) or whole_s
    span = LoggedSpan(start_s, end_s, interval_s, interval_s, placement.source.growing)
    own = [attempt for attempt in attempts if attempt.placement is placement]
    return _split(span, own, gpus) if own and own[0].series.has("time_s") else [span]


def _split(span: LoggedSpan, attempts: Sequence[Attempt], gpus: Sequence[Gpu]) -> list[LoggedSpan]:
    """Split a log's span where it was resumed, or where a new training follows a long silence.

    A short silence between trainings splits it only if all its own GPUs stood free for a good part
    of it. Otherwise one script went on from one to the next, perhaps testing in between.
    """
    first, spans = attempts[0], [replace(span)]
    if len(first.steps) > 1:
        loaded = first.resumed or any(map(resume.says_resumed, first.placement.parsed.events))
        began_s = first.position_of(first.checkpoint_step if loaded else 0)
        spans[0].lead_s = max(span.start_s - began_s, 0.0)
    if len(gpus) > 1 and not all(attempt.resumed for attempt in attempts[1:]):
        gpus = own_gpus(gpus, spans[0]) or gpus
    for earlier, later in pairwise(attempts):
        before, after = earlier.positions, later.positions
        apart_s = max(MIN_SILENCE_S, np.ptp(before) / 2, np.ptp(after) / 2, 10 * span.interval_s)
        between_s = np.linspace(before[1], after[0], SAMPLES)
        free = ((gpu.nearest("memory_mib", between_s) < MIN_HELD_MIB).mean() for gpu in gpus)
        is_relaunch = later.resumed or min(free, default=0) > MIN_FREE_SHARE
        if after[0] - before[1] > (0 if is_relaunch else apart_s):
            spans[-1].end_s, spans[-1].growing = before[1], False
            spans.append(replace(span, start_s=after[0]))
    return spans


@dataclass(frozen=True)
class ErrorSpan:
    """The stretch of the timeline in which a line with no stamp was written."""

    start_s: float
    end_s: float
    closed: bool  # false if nothing bounds it, so that it merely ends with the run's files
    dropped: str | None = None  # what of the GPUs fell at its end, if that is what bounds it

    @property
    def likeliest_s(self) -> float:
        return self.end_s if self.dropped else self.start_s

    @property
    def text(self) -> str:
        start, end = format_moment(self.start_s), format_moment(self.end_s)
        if not self.closed:
            return f"The line has no time stamp, and was written after {start}."
        cause = f", when GPU {self.dropped} dropped" if self.dropped else ""
        return f"The line has no time stamp. It was written between {start} and {end}{cause}."


def error_span(
    fact: Fact, placement: Placement, gpus: Sequence[Gpu], last_s: float
) -> ErrorSpan | None:
    """Return when an error must have been written; None if it has a stamp, or its log no clock.

    `last_s` is where the run's files end, which bounds an error that no later stamp does.
    """
    next_stamp_s = placement.parsed.info.stamps_after_errors.get(fact.line)
    if next_stamp_s is None or fact.time_s is None or placement.key != "time_s":
        return None
    start_s, closed = place(placement.scale, fact.time_s), bool(np.isfinite(next_stamp_s))
    end_s = place(placement.scale, next_stamp_s) if closed else max(last_s, start_s)
    if closed and end_s - start_s < MIN_SPAN_S:
        return None
    for quantity, (name, share) in DROPS.items():
        if gpus and (drop_s := _drop_s(gpus, quantity, share, start_s, end_s)) is not None:
            return ErrorSpan(start_s, min(drop_s, end_s), True, name)
    return ErrorSpan(start_s, end_s, closed)


def crash_s(error: ErrorSpan, gpus: Sequence[Gpu], length_s: float, is_last: bool) -> float:
    """Return until when an attempt of this length held its GPUs before it died of an error."""
    if error.end_s - error.start_s > max(MAX_SILENCE_S, length_s / 2):
        return error.start_s
    if error.dropped:  # dated by the first low reading, while a job ends with its last busy one
        return error.end_s - max(gpu.interval_s for gpu in gpus)
    # Readings that end with the memory still held were stopped with the job.
    held = is_last and not error.closed and all(gpu.curves("memory_mib") for gpu in gpus)
    return error.end_s if held else error.start_s


def _drop_s(
    gpus: Sequence[Gpu], quantity: str, share: float, start_s: float, end_s: float
) -> float | None:
    """Return the time of the first reading at which a quantity falls and stays low."""

    def mean(times_s: Floats) -> Floats:
        values = np.array([gpu.nearest(quantity, times_s) for gpu in gpus])
        read = np.isfinite(values).sum(axis=0)
        return np.where(read, np.nansum(values, axis=0) / np.maximum(read, 1), np.nan)

    before = mean(start_s - np.linspace(0, LOOK_BACK_S, DROP_SAMPLES))
    low = busy_level(quantile(before, 0.75), share)
    # The samples are densest at the start, as a host's log may go on for days.
    times_s = start_s + (end_s - start_s) * np.linspace(0, 1, DROP_SAMPLES) ** 3
    values = mean(times_s)
    for first, after in streaks(values < low):
        lasts = after == DROP_SAMPLES or np.isnan(values[after])
        if lasts or quantity == "memory_mib" or times_s[after - 1] - times_s[first] >= MIN_STOP_S:
            near_s = np.linspace(times_s[max(first - 1, 0)], times_s[first], DROP_SAMPLES)
            # The nearest reading turns low midway between two; the low one comes half a poll on.
            half_poll_s = max(gpu.interval_s for gpu in gpus) / 2
            return float(near_s[(mean(near_s) < low).argmax()]) + half_poll_s
    return None
